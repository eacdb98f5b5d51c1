// The wiring. This is the only file to edit: rate, limits and directions come from the host.
#pragma once

#include <Arduino.h>

#define BOARD_UNO 1       // Uno and Nano (ATmega328P, 16 MHz)
#define BOARD_PORTABLE 2  // any other board, through the standard Arduino calls
#define BOARD_LAYER BOARD_UNO

#define DRIVE_PWM_DIR 1      // an H-bridge with a PWM input (A) and a direction input (B)
#define DRIVE_TWO_PWM 2      // an H-bridge with an input for each half (A and B)
#define DRIVE_STEPPER 3      // a stepper driver with a step input (A) and a direction input (B)
#define DRIVE_PWM_TWO_DIR 4  // an H-bridge with a PWM input (A) and two direction inputs (B and C)
#define DRIVE_TYPE DRIVE_PWM_DIR

#define ANGLE_ENCODER 1        // a quadrature encoder
#define ANGLE_AS5600 2         // a magnetic sensor, on the board's SDA and SCL
#define ANGLE_POTENTIOMETER 3  // one that turns without end, with 1 MΩ from its wiper to ground
#define ANGLE_SENSOR ANGLE_ENCODER

#define LIMIT_SWITCHES 0    // 1 if there is one at each end
#define EMERGENCY_STOP 0    // 1 if there is one
#define SERIAL_BAUD 500000  // as `baud` in the rig file

// A switch joins its pin to ground and opens when pressed, so that a broken wire stops the rig too.
#define SWITCH_PRESSED HIGH
#define DRIVE_ENABLED (DRIVE_TYPE == DRIVE_STEPPER ? LOW : HIGH)
#define PWM_HZ 20000  // on an Uno or Nano; too high to hear, but a slow bridge such as the L298N needs about 4000

// Edit the pins under your own board. Those of parts that the rig does not have are ignored.

#if BOARD_LAYER == BOARD_UNO  // ---- Uno or Nano

// An H-bridge needs A and B on 9 and 10. An encoder can be on any free pins. It is counted fastest if its two pins are
// in one of the groups 2 to 7, 8 to 12 and A0 to A5, and the other encoder has no pin in that group.
#define PIN_DRIVE_A 9
#define PIN_DRIVE_B 10
#define PIN_DRIVE_C 6
#define PIN_DRIVE_ENABLE 8
#define PIN_POSITION_A 2
#define PIN_POSITION_B 3
#define PIN_ANGLE_A A0
#define PIN_ANGLE_B A1
#define PIN_POTENTIOMETER A0
#define PIN_LIMIT_A 11
#define PIN_LIMIT_B 12
#define PIN_EMERGENCY_STOP 7

#elif defined(CONFIG_IDF_TARGET_ESP32)  // ---- classic ESP32

// Pins 6 to 11 are its flash, 1 and 3 its serial port, and 0, 2, 5, 12 and 15 set how it boots.
#define PIN_DRIVE_A 25
#define PIN_DRIVE_B 26
#define PIN_DRIVE_C 14
#define PIN_DRIVE_ENABLE 27
#define PIN_POSITION_A 32
#define PIN_POSITION_B 33
#define PIN_ANGLE_A 18
#define PIN_ANGLE_B 19
#define PIN_POTENTIOMETER 34
#define PIN_LIMIT_A 4
#define PIN_LIMIT_B 13
#define PIN_EMERGENCY_STOP 23

#elif defined(ARDUINO_ARCH_RENESAS) || defined(ARDUINO_ARCH_STM32)  // ---- Uno R4 or Nucleo

// Each encoder pin needs an interrupt of its own. On an Uno R4, A0 has none, and 18 shares one.
#define PIN_DRIVE_A 9
#define PIN_DRIVE_B 10
#define PIN_DRIVE_C 6
#define PIN_DRIVE_ENABLE 8
#define PIN_POSITION_A 2
#define PIN_POSITION_B 3
#define PIN_ANGLE_A A1
#define PIN_ANGLE_B A2
#define PIN_POTENTIOMETER A0
#define PIN_LIMIT_A 11
#define PIN_LIMIT_B 12
#define PIN_EMERGENCY_STOP 7

#else  // ---- Mega, Pico and others

// Each encoder pin needs an interrupt of its own.
#define PIN_DRIVE_A 9
#define PIN_DRIVE_B 10
#define PIN_DRIVE_C 6
#define PIN_DRIVE_ENABLE 8
#define PIN_POSITION_A 2
#define PIN_POSITION_B 3
#define PIN_ANGLE_A 18
#define PIN_ANGLE_B 19
#define PIN_POTENTIOMETER A0
#define PIN_LIMIT_A 11
#define PIN_LIMIT_B 12
#define PIN_EMERGENCY_STOP 7

#endif
