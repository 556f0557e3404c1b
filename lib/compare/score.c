/* SPDX-License-Identifier: MIT */
#include "compare/score.h"

#include <math.h>

static enum verdict verdict_on(const struct figure *figure, double answer)
{
	if (isnan(answer))
		return NO_COUNTERPART;
	if (figure->experiment->at_most)
		return answer <= figure->published ? WITHIN : MISS;
	if (answer * figure->published < 0)
		return WRONG_SIGN;
	return fabs(answer - figure->published) <= MOST_ERROR * fabs(figure->published) ? WITHIN
											: MISS;
}

enum verdict verdict_of(const struct figure *figure)
{
	return verdict_on(figure, figure->ours);
}

/* Any answer can be lowered, with no loss, to the low end of some row's range. */
static void find_best_constant(const struct vec *figures, struct score *score)
{
	vec_each(struct figure, lowest, figures) {
		double answer = lowest->published - (MOST_ERROR - 1e-9) * fabs(lowest->published);
		int within = 0;

		vec_each(struct figure, figure, figures)
			within += figure->experiment->role == INDEPENDENT &&
				  verdict_on(figure, answer) == WITHIN;
		if (within > score->constant_within) {
			score->constant_within = within;
			score->constant = answer;
		}
	}
}

struct score score_of(const struct vec *figures)
{
	struct score score = { 0 };

	vec_each(struct figure, figure, figures) {
		enum role role = figure->experiment->role;
		enum verdict verdict = verdict_of(figure);

		score.rows[role]++;
		score.within[role] += verdict == WITHIN;
		score.wrong_sign += role != CHECK && verdict == WRONG_SIGN;
		score.no_counterpart += verdict == NO_COUNTERPART;
	}
	find_best_constant(figures, &score);
	return score;
}
