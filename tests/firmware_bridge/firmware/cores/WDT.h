// The Uno R4's watchdog.
#pragma once

#include "Arduino.h"

inline struct {
  void begin(uint32_t timeout_ms) { mock_watchdog_ms = timeout_ms; }
  void refresh() { mock_feeds++; }
} WDT;
