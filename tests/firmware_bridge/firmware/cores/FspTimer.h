// The Uno R4's timers.
#pragma once

#include "Arduino.h"

struct timer_callback_args_t {};
enum timer_mode_t { TIMER_MODE_PERIODIC };

struct FspTimer {
  float hz;
  void (*callback)(timer_callback_args_t *);
  static int8_t get_available_timer(uint8_t &) { return 4; }
  bool begin(timer_mode_t, uint8_t, uint8_t, float frequency, float, void (*handler)(timer_callback_args_t *)) {
    hz = frequency, callback = handler;
    return true;
  }
  bool setup_overflow_irq() { return bool(mock_timer_handler = [this] { callback(nullptr); }); }
  bool open() { return true; }
  bool start() { return (mock_timer_hz = hz); }
};
