// SPDX-License-Identifier: MIT
// The statistics of `ecotlb try`, on simulated times.
#include "catch.hpp"

#include <random>

extern "C" {
#include "tools/try/speedup.h"
}

namespace
{

const unsigned sides = 8, rounds = 7, trials = 200;

struct Results {
	unsigned winners = 0, right = 0, covered = 0, runs = 0;
};

// The machine drifts between rounds, and one run in twenty takes half as long again.
Results simulate(double gain, double outlier = 1.5)
{
	std::mt19937 random(1);
	std::lognormal_distribution<double> noise(0, 0.05), drift(0, 0.5);
	Results results;

	for (unsigned trial = 0; trial < trials; trial++) {
		double times[sides][rounds];
		speedup speedups[sides] = {};
		bool covered = true;

		for (unsigned round = 0; round < rounds; round++) {
			double speed = drift(random);

			for (unsigned side = 0; side < sides; side++) {
				times[side][round] = speed * noise(random) *
						     (random() % 20 ? 1 : outlier) /
						     (side == 3 ? gain : 1);
				speedups[side].times = times[side];
				results.runs += !speedups[side].stopped;
			}
			if (round && !speedups_update(speedups, sides, round + 1, rounds))
				break;
		}
		for (unsigned side = 0; side < sides; side++) {
			double truth = side == 3 ? gain : 1;

			covered &= speedups[side].low <= truth && truth <= speedups[side].high;
		}
		results.winners += speedups_winner(speedups, sides) != 0;
		results.right += speedups_winner(speedups, sides) == 3;
		results.covered += covered;
	}
	return results;
}

} // namespace

TEST_CASE("Student's t is as in the tables", "[speedup]")
{
	CHECK(student_t(0.95, 1) == Approx(12.706).epsilon(0.002));
	CHECK(student_t(0.95, 6) == Approx(2.447).epsilon(0.002));
	CHECK(student_t(0.99, 120) == Approx(2.617).epsilon(0.002));
}

TEST_CASE("noise seldom wins, and a true gain does", "[speedup]")
{
	Results gain = simulate(1.5);

	CHECK(simulate(1).winners <= trials / 20);
	CHECK(gain.right >= trials * 9 / 10);
	CHECK(gain.covered >= trials * 19 / 20);
}

TEST_CASE("stopping early halves the runs, and every interval still holds", "[speedup]")
{
	Results results = simulate(GENERATE(1.0, 1.1, 1.5, 4.0), GENERATE(1.0, 1.5));

	CHECK(results.covered >= trials * 19 / 20);
	CHECK(results.runs <= trials * sides * rounds / 2);
}
