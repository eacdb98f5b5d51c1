// What board layers share: the wiring's description, decoding an encoder, and following an AS5600.
#pragma once

#include <Arduino.h>

#include "../pins.h"
#include "board.h"

#define INLINE inline __attribute__((always_inline))  // a call would make an interrupt handler save every register

const bool STEPPER = DRIVE == DRIVE_STEPPER;
const uint8_t FEATURES = (STEPPER ? FEATURE_STEPPER : 0) | (LIMIT_SWITCHES ? FEATURE_SWITCHES : 0) |
                         (EMERGENCY_STOP ? FEATURE_EMERGENCY_STOP : 0);
const uint8_t ANGLE_BITS = ANGLE == ANGLE_AS5600 ? 12 : 32;
const uint32_t SETTLING_US = 15000;  // after power comes, until the sensors can be believed

struct Encoder {
  volatile uint16_t edges;  // short, to keep the handler quick
  volatile bool skipped;
  volatile uint8_t phase;
  uint32_t count;

  static INLINE uint8_t phase_of(bool a, bool b) { return (b ? 3 : 0) ^ a; }

  // From the interrupt handler. If both lines have changed, an edge was lost and its direction is unknown.
  INLINE void change(uint8_t now) {
    uint8_t turned = (now - phase) & 3;
    phase = now;
    if (turned == 1) edges++;
    else if (turned == 3) edges--;
    else if (turned == 2) skipped = true;
  }

  // Returns whether an edge was lost. Fewer than 32768 may pass between calls.
  bool read(uint32_t &result) {
    noInterrupts();
    uint16_t now = edges;
    bool failed = skipped;
    skipped = false;
    interrupts();
    result = count += (int16_t)(now - (uint16_t)count);
    return failed;
  }
};

struct As5600 {
  static const uint8_t ADDRESS = 0x36, STATUS = 0x0B;  // the two bytes of RAW ANGLE follow STATUS
  static const uint8_t MAGNET_DETECTED = 0x20;
  static const uint32_t SILENCE_US = 5000;  // long enough for a retry after noise on the bus

  uint16_t count;
  uint32_t heard_us;

  void take(uint8_t status, uint8_t high, uint8_t low) {
    if (!(status & MAGNET_DETECTED)) return;
    count = (high & 0x0F) << 8 | low;
    heard_us = micros();
  }

  bool silent() const { return micros() - heard_us > SILENCE_US; }

  // A reset in the middle of a reading leaves the sensor holding SDA low until it has been clocked through its byte.
  static void free_bus() {
    pinMode(SDA, INPUT_PULLUP);
    for (uint8_t pulse = 0; pulse < 9 && !digitalRead(SDA); pulse++) {
      digitalWrite(SCL, LOW);
      pinMode(SCL, OUTPUT);
      delayMicroseconds(3);
      pinMode(SCL, INPUT_PULLUP);
      delayMicroseconds(3);
    }
    pinMode(SCL, INPUT_PULLUP);
  }
};
