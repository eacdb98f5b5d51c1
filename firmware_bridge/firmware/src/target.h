// What the core does to be small and quick on an 8-bit AVR. On any other processor, none of this has an effect.
#pragma once

#ifdef ARDUINO_ARCH_AVR

#include "../pins.h"

// The wiring is known when the sketch is compiled, so the code for other wirings is left out.
#define IS_STEPPER(config) (DRIVE_TYPE == DRIVE_STEPPER)
#define HAS_ABSOLUTE_ANGLE(info) (ANGLE_SENSOR != ANGLE_ENCODER)
#define MAY_HAVE_LIMIT_SWITCHES LIMIT_SWITCHES

// Keeps one copy of a function, and makes it reach a struct through its pointer. For a struct's first 64 bytes, that
// takes half as much flash as fixed addresses, so the fields that are used most come first. It does not help every
// function: compare the sizes with and without it.
#define OUT_OF_LINE __attribute__((noinline, noclone))

#else

#define IS_STEPPER(config) ((config)->stepper)
#define HAS_ABSOLUTE_ANGLE(info) ((info)->angle_bits < 32)
#define MAY_HAVE_LIMIT_SWITCHES 1
#define OUT_OF_LINE

#endif
