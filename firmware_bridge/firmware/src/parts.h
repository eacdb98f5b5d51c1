// What board layers share: the wiring's description, decoding an encoder, timing steps, and reading an AS5600.
#pragma once

#include <Arduino.h>

#include "../pins.h"
#include "board.h"

// A call would make an interrupt handler save every register.
#define IN_HANDLER inline __attribute__((always_inline))

const bool STEPPER = DRIVE_TYPE == DRIVE_STEPPER;
const uint8_t FEATURES = (STEPPER ? FEATURE_STEPPER : 0) | (LIMIT_SWITCHES ? FEATURE_SWITCHES : 0) |
                         (EMERGENCY_STOP ? FEATURE_EMERGENCY_STOP : 0);
const uint8_t ANGLE_BITS = ANGLE_SENSOR == ANGLE_ENCODER ? 32 : 12;  // a 10-bit reading is shifted up to match
const uint32_t SETTLING_US = 15000;  // after power comes, until the sensors give true readings

struct Encoder {
  volatile uint16_t edges;  // short, to keep the handler quick
  volatile uint8_t skips;  // illegal edges, up to MOST_SKIPS
  volatile uint8_t last_lines;
  uint32_t count;

  // From the interrupt handler. Each line has its bit, A or B, in `lines`, and the other bits are clear.
  // If both lines have changed, an edge was lost and its direction is unknown.
  template <uint8_t A, uint8_t B>
  IN_HANDLER void change(uint8_t lines) {
    uint8_t changed = last_lines ^ lines;
    last_lines = lines;
    // Going forwards, A leads: its edge makes the lines differ, and B's edge makes them alike.
    if (changed == A) {
      if (lines == A || lines == B) edges++;
      else edges--;
    } else if (changed == B) {
      if (lines == A || lines == B) edges--;
      else edges++;
    } else if (changed) {
      uint8_t more_skips = skips + 1;
      if (more_skips) skips = more_skips;  // MOST_SKIPS is the most that a byte holds
    }
  }

  uint16_t read_edges() {
    noInterrupts();
    uint16_t now = edges;
    interrupts();
    return now;
  }

  // Fewer than 32768 edges may pass between calls.
  uint32_t read() { return count += (int16_t)(read_edges() - (uint16_t)count); }

  uint8_t take_skips() {
    if (!skips) return 0;
    noInterrupts();
    uint8_t taken = skips;
    skips = 0;
    interrupts();
    return taken;
  }
};

// A ramp of speeds for a stepper. At each turn of a fast clock, it says whether a step is due.
template <uint32_t CLOCK_HZ>
struct StepRamp {
  volatile int32_t speed, acceleration;  // in steps for each turn of the clock, where 2^31 is one
  uint16_t fraction = 0x4000;            // of a step, where 2^15 is one

  // From the clock's handler. Returns the direction of the step that is due, or 0.
  IN_HANDLER int8_t turn() {
    int32_t new_speed = speed + acceleration;
    speed = new_speed;
    uint16_t moved = fraction + (uint16_t)((uint32_t)new_speed >> 16);
    fraction = moved & 0x7FFF;
    return !(moved & 0x8000) ? 0 : new_speed < 0 ? -1 : 1;
  }

  // The speeds are in steps a second.
  void set(float from, float to, uint32_t period_us) {
    const float SCALE = 2147483648.0f / CLOCK_HZ;
    int32_t new_speed = from * SCALE;
    int32_t new_acceleration = (to - from) * (SCALE * 1e6f / CLOCK_HZ) / period_us;
    noInterrupts();
    speed = new_speed;
    acceleration = new_acceleration;
    interrupts();
  }
};

#ifdef ARDUINO_ARCH_AVR
#include <avr/wdt.h>

// Makes timer 1 reach its compare value A at this rate.
static inline void start_timer_1(uint32_t rate_hz) {
  TCCR1A = 0;
  TCCR1B = _BV(WGM12) | _BV(CS10);
  OCR1A = F_CPU / rate_hz - 1;
  TCNT1 = 0;
}

#ifndef USBCON
// The watchdog outlives its own reset, so it is stopped before anything else runs.
__attribute__((naked, used, section(".init3"))) static void stop_watchdog() {
  MCUSR = 0;
  wdt_disable();
}
#endif
#endif

const uint8_t AS5600_ADDRESS = 0x36, AS5600_STATUS = 0x0B;  // the two bytes of RAW ANGLE follow STATUS
const uint8_t AS5600_MAGNET_FOUND = 0x20;                   // a bit of STATUS

// Returns whether the sensor has found its magnet.
static inline bool decode_as5600(uint8_t status, uint8_t high, uint8_t low, uint16_t &count) {
  if (status & AS5600_MAGNET_FOUND) count = (high & 0x0F) << 8 | low;
  return status & AS5600_MAGNET_FOUND;
}

#ifdef PIN_WIRE_SDA  // Arduino's mbed core has no SDA or SCL, and some other cores have only those
const uint8_t BUS_DATA = PIN_WIRE_SDA, BUS_CLOCK = PIN_WIRE_SCL;
#else
const uint8_t BUS_DATA = SDA, BUS_CLOCK = SCL;
#endif

// A reset in the middle of a reading leaves the sensor holding SDA low until it has been clocked through its byte.
static inline void free_i2c_bus() {
  pinMode(BUS_DATA, INPUT_PULLUP);
  for (uint8_t pulse = 0; pulse < 9 && !digitalRead(BUS_DATA); pulse++) {
    digitalWrite(BUS_CLOCK, LOW);
    pinMode(BUS_CLOCK, OUTPUT);
    delayMicroseconds(3);
    pinMode(BUS_CLOCK, INPUT_PULLUP);
    delayMicroseconds(3);
  }
  pinMode(BUS_CLOCK, INPUT_PULLUP);
}
