/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_PROFILE_MACHINE_FILE_H
#define ECOTLB_PROFILE_MACHINE_FILE_H

#include "profile/calibrate.h"

#include <jansson.h>

/* The machine file of man/ecotlb.5. */
json_t *calibration_to_json(const struct calibration *calibration);

#endif
