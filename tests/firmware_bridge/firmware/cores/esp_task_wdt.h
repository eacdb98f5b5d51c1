// The ESP32's task watchdog. It resets the chip only if it is to panic, and only for a task that has been added.
#pragma once

#include "Arduino.h"

struct esp_task_wdt_config_t {
  uint32_t timeout_ms, idle_core_mask;
  bool trigger_panic;
};
inline esp_task_wdt_config_t mock_config = {5000, 1, false};
inline void esp_task_wdt_reconfigure(const esp_task_wdt_config_t *config) { mock_config = *config; }
inline void esp_task_wdt_add(void *) { mock_watchdog_ms = mock_config.trigger_panic * mock_config.timeout_ms; }
inline void esp_task_wdt_reset() { mock_feeds++; }
