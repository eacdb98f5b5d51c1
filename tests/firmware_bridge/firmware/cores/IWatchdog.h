// The STM32 core's watchdog.
#pragma once

#include "Arduino.h"

inline struct {
  void begin(uint32_t timeout_us) { mock_watchdog_ms = timeout_us / 1000; }
  void reload() { mock_feeds++; }
} IWatchdog;
