/* SPDX-License-Identifier: MIT */
/*
 * The logarithm of a side's ratio to the first side, round by round, cancels the machine's drift.
 * Few rounds say little of one side's variance, so the sides' variances are pooled; but a side that
 * is noisier than the pool keeps its own. Bonferroni's rule widens the intervals for the
 * number of sides and of rounds after which they are read, so no rule for stopping can bias them.
 */
#include "speedup.h"

#include <math.h>

#define STEPS 2000
#define WIDEST_CLEAR 2 /* the ratio of an interval's ends */
#define ONE_DEVIATION 0.68

/* With t = sqrt(degrees) tan(x), the density of x is in proportion to cos(x)^(degrees - 1). */
double student_t(double chance, unsigned degrees)
{
	const double step = M_PI_2 / STEPS;
	double density[STEPS], left = 0;
	int i;

	for (i = 0; i < STEPS; i++) {
		density[i] = pow(cos((i + 0.5) * step), degrees - 1);
		left += chance * density[i];
	}
	for (i = 0; i < STEPS - 1 && density[i] < left; i++)
		left -= density[i];
	return sqrt(degrees) * tan((i + left / density[i]) * step);
}

static double mean_log(const double *first, const double *side, unsigned rounds)
{
	double sum = 0;

	for (unsigned round = 0; round < rounds; round++)
		sum += log(first[round] / side[round]);
	return sum / rounds;
}

static double variance_of_log(const double *first, const double *side, unsigned rounds)
{
	double mean = mean_log(first, side, rounds), sum = 0;

	for (unsigned round = 0; round < rounds; round++)
		sum += pow(log(first[round] / side[round]) - mean, 2);
	return sum / (rounds - 1);
}

/* Over all pairs. It is twice the residual variance of a two-way analysis by side and round. */
static double pooled_variance(const struct speedup *speedups, unsigned sides)
{
	double sum = 0, weight = 0;

	for (unsigned i = 0; i < sides; i++) {
		for (unsigned j = 0; j < i; j++) {
			unsigned rounds = (unsigned)fmin(speedups[i].rounds, speedups[j].rounds);

			if (!rounds)
				continue;
			sum += variance_of_log(speedups[i].times, speedups[j].times, rounds) *
			       (rounds - 1);
			weight += rounds - 1;
		}
	}
	return sum / weight;
}

/* The last reading gets half of the risk, so that the earlier ones cost it little. */
static double chance_of_reading(unsigned sides, unsigned rounds, unsigned most)
{
	double share = most == 2 ? 1 : rounds == most ? 0.5 : 0.5 / (most - 2);

	return 1 - (1 - CONFIDENCE) * share / (sides - 1);
}

bool speedups_update(struct speedup *speedups, unsigned sides, unsigned rounds, unsigned most)
{
	unsigned rivals = 0, degrees = 0, winner;
	double pooled, t, last_t, hope;
	bool is_clear, goes_on = false;

	*speedups = (struct speedup){ speedups->times, false, rounds, 1, 1, 1 };
	for (struct speedup *side = speedups + 1; side < speedups + sides; side++) {
		rivals += !side->stopped;
		side->rounds = side->stopped ? side->rounds : rounds;
		degrees += side->rounds ? side->rounds - 1 : 0;
	}
	if (!rivals)
		return false;
	pooled = pooled_variance(speedups, sides);
	/* A noisy side's own variance has one degree at first, so the pool's would overstate it. */
	t = student_t(chance_of_reading(sides, rounds, most),
		      rounds == 2 && degrees > 3 ? 3 : degrees);
	last_t =
		student_t(chance_of_reading(sides, most, most), degrees + rivals * (most - rounds));
	hope = student_t(ONE_DEVIATION, degrees);
	for (struct speedup *side = speedups + 1; side < speedups + sides; side++) {
		double mean, deviation, margin;

		if (side->stopped)
			continue;
		mean = mean_log(speedups->times, side->times, rounds);
		deviation =
			sqrt(fmax(pooled, variance_of_log(speedups->times, side->times, rounds)));
		margin = t * deviation / sqrt(rounds);
		*side = (struct speedup){
			side->times,	   false, rounds, exp(mean), exp(mean - margin),
			exp(mean + margin)
		};
		/* Were it a standard error faster, its last interval would still be too low. */
		side->stopped =
			side->low <= LEAST_WIN &&
			mean + hope * deviation / sqrt(rounds) - last_t * sqrt(pooled / most) <
				log(LEAST_WIN);
	}
	winner = speedups_winner(speedups, sides);
	is_clear = winner && speedups[winner].high < WIDEST_CLEAR * speedups[winner].low;
	for (unsigned i = 1; i < sides; i++) {
		speedups[i].stopped |= winner && speedups[i].high < speedups[winner].mean;
		/* A side that seems faster than the winner gets its chance to show it. */
		goes_on |= !speedups[i].stopped &&
			   (!is_clear || speedups[i].mean > speedups[winner].mean);
	}
	return goes_on;
}

unsigned speedups_winner(const struct speedup *speedups, unsigned sides)
{
	unsigned winner = 0;

	for (unsigned i = 1; i < sides; i++) {
		if (speedups[i].low > LEAST_WIN && speedups[i].mean > speedups[winner].mean)
			winner = i;
	}
	return winner;
}
