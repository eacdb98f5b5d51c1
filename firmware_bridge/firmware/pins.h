// The wiring. This is the only file to edit: rate, limits and directions come from the host.
#pragma once

#define BOARD_UNO 1       // Uno and Nano (ATmega328P, 16 MHz)
#define BOARD_PORTABLE 2  // any other board, through the standard Arduino calls
#define BOARD_LAYER BOARD_UNO

#define DRIVE_PWM_DIR 1  // an H-bridge with a PWM input (A) and a direction input (B)
#define DRIVE_TWO_PWM 2  // an H-bridge with an input for each half (A and B)
#define DRIVE_STEPPER 3  // a stepper driver with a step input (A) and a direction input (B)
#define DRIVE_TYPE DRIVE_PWM_DIR

#define ANGLE_ENCODER 1  // a quadrature encoder
#define ANGLE_AS5600 2   // a magnetic sensor, on the board's SDA and SCL
#define ANGLE_SENSOR ANGLE_ENCODER

#define LIMIT_SWITCHES 0    // 1 if there is one at each end
#define EMERGENCY_STOP 0    // 1 if there is one
#define SERIAL_BAUD 500000  // as `baud` in the rig file

// A switch joins its pin to ground and opens when pressed, so that a broken wire stops the rig too.
#define SWITCH_PRESSED HIGH
#define PIN_LIMIT_A 11
#define PIN_LIMIT_B 12
#define PIN_EMERGENCY_STOP 7

// On an Uno or Nano, A and B must be 9 and 10 for an H-bridge.
#define PIN_DRIVE_A 9
#define PIN_DRIVE_B 10
#define PIN_DRIVE_ENABLE 8
#define DRIVE_ENABLED (DRIVE_TYPE == DRIVE_STEPPER ? LOW : HIGH)

// On an Uno or Nano, any of 2 to 7. Elsewhere, pins that have interrupts. A stepper uses neither.
#define PIN_POSITION_A 2
#define PIN_POSITION_B 3

#if BOARD_LAYER == BOARD_UNO
#define PIN_ANGLE_A A0  // any of A0 to A5
#define PIN_ANGLE_B A1
#define PWM_HZ 20000  // past hearing; a slow bridge such as the L298N wants about 4000
#else
#define PIN_ANGLE_A 18  // pins that have interrupts; these suit a Mega 2560
#define PIN_ANGLE_B 19
#endif
