// What the standard Arduino calls leave out, for each chip of the portable layer: limits, a watchdog and a timer.
//
// Each section defines:
//   MAX_RATE_HZ, MAX_EDGES_PER_S   what the chip keeps up with; only the AVR's are measured, and the rest are estimates
//   STEP_CLOCK_HZ                  how often it calls `turn_step_clock`
//   start_step_clock()             starts those calls, and returns false if it has no timer for them
//   start_watchdog(), feed_watchdog()
#pragma once

#include "parts.h"

static void turn_step_clock();

// A write to a USB port that nobody reads can take 70 ms, which must not reset the board.
const uint32_t WATCHDOG_MS = 100;

#if defined(ARDUINO_ARCH_AVR)  // ---- Mega and Leonardo

const uint16_t MAX_RATE_HZ = 200;
const uint32_t MAX_EDGES_PER_S = 10000, STEP_CLOCK_HZ = 20000;

#if DRIVE_TYPE == DRIVE_STEPPER
ISR(TIMER1_COMPA_vect) { turn_step_clock(); }
#endif

static inline bool start_step_clock() {
  start_timer_1(STEP_CLOCK_HZ);
  TIMSK1 = _BV(OCIE1A);
  return true;
}

#ifdef USBCON  // such a chip starts an upload by letting its watchdog run out, so that must not be fed
static inline void start_watchdog() {}
static inline void feed_watchdog() {}
#else
static inline void start_watchdog() { wdt_enable(WDTO_15MS); }

// Only while the clock runs, as a flood of edges can stop that, and so the ticks, while the loop goes on.
static inline void feed_watchdog() {
  static uint8_t last_ms;
  uint8_t now_ms = millis();
  if (now_ms != last_ms) wdt_reset();
  last_ms = now_ms;
}
#endif

#elif defined(ARDUINO_ARCH_ESP32)  // ---- ESP32

#if !defined(ESP_ARDUINO_VERSION_MAJOR) || ESP_ARDUINO_VERSION_MAJOR < 3
#error "Update the ESP32's core to version 3 or later, in the Boards Manager."
#endif

#include <esp_task_wdt.h>

const uint16_t MAX_RATE_HZ = 500;
const uint32_t MAX_EDGES_PER_S = 50000, STEP_CLOCK_HZ = 50000;

static inline bool start_step_clock() {
  const uint32_t TIMER_HZ = 1000000;
  hw_timer_t *timer = timerBegin(TIMER_HZ);
  if (!timer) return false;
  timerAttachInterrupt(timer, turn_step_clock);
  timerAlarm(timer, TIMER_HZ / STEP_CLOCK_HZ, true, 0);  // repeats without end
  return true;
}

static inline void start_watchdog() {
  esp_task_wdt_config_t config = {};  // it watches no idle task, as the loop leaves its own processor none
  config.timeout_ms = WATCHDOG_MS;
  config.trigger_panic = true;  // which resets the chip
  esp_task_wdt_reconfigure(&config);
  esp_task_wdt_add(nullptr);
}

static inline void feed_watchdog() { esp_task_wdt_reset(); }

#elif defined(ARDUINO_ARCH_STM32)  // ---- STM32

#include <IWatchdog.h>

const uint16_t MAX_RATE_HZ = 500;
const uint32_t MAX_EDGES_PER_S = 50000, STEP_CLOCK_HZ = 50000;

static inline bool start_step_clock() {
#ifdef TIMER_TONE  // the timer that the board's variant keeps for tone()
  static HardwareTimer timer(TIMER_TONE);
  timer.setOverflow(STEP_CLOCK_HZ, HERTZ_FORMAT);
  timer.attachInterrupt(turn_step_clock);
  timer.resume();
  return true;
#else
  return false;
#endif
}

static inline void start_watchdog() { IWatchdog.begin(1000 * WATCHDOG_MS); }
static inline void feed_watchdog() { IWatchdog.reload(); }

#elif defined(ARDUINO_ARCH_RENESAS)  // ---- Uno R4

#include <FspTimer.h>
#include <WDT.h>

const uint16_t MAX_RATE_HZ = 400;
const uint32_t MAX_EDGES_PER_S = 30000, STEP_CLOCK_HZ = 50000;

static inline bool start_step_clock() {
  static FspTimer timer;
  uint8_t type = 0;
  int8_t channel = FspTimer::get_available_timer(type);
  auto on_overflow = [](timer_callback_args_t *) { turn_step_clock(); };
  return channel >= 0 && timer.begin(TIMER_MODE_PERIODIC, type, channel, (float)STEP_CLOCK_HZ, 50.0f, on_overflow) &&
         timer.setup_overflow_irq() && timer.open() && timer.start();
}

static inline void start_watchdog() { WDT.begin(WATCHDOG_MS); }
static inline void feed_watchdog() { WDT.refresh(); }

#elif defined(ARDUINO_ARCH_SAMD) && !defined(__SAMD51__)  // ---- SAMD21, whose core has no calls for either

const uint16_t MAX_RATE_HZ = 200;
const uint32_t MAX_EDGES_PER_S = 30000, STEP_CLOCK_HZ = 50000;

#if DRIVE_TYPE == DRIVE_STEPPER
void TC4_Handler() {
  TC4->COUNT16.INTFLAG.reg = TC_INTFLAG_MC0;
  turn_step_clock();
}
#endif

static inline void connect_clock(uint16_t unit, uint16_t generator) {
  GCLK->CLKCTRL.reg = unit | generator | GCLK_CLKCTRL_CLKEN;
  while (GCLK->STATUS.bit.SYNCBUSY) continue;
}

static inline bool start_step_clock() {
  connect_clock(GCLK_CLKCTRL_ID_TC4_TC5, GCLK_CLKCTRL_GEN_GCLK0);  // the processor's own
  TC4->COUNT16.CTRLA.reg = TC_CTRLA_MODE_COUNT16 | TC_CTRLA_WAVEGEN_MFRQ;
  TC4->COUNT16.CC[0].reg = F_CPU / STEP_CLOCK_HZ - 1;
  while (TC4->COUNT16.STATUS.bit.SYNCBUSY) continue;
  TC4->COUNT16.INTENSET.reg = TC_INTENSET_MC0;
  NVIC_EnableIRQ(TC4_IRQn);
  TC4->COUNT16.CTRLA.reg |= TC_CTRLA_ENABLE;
  return true;
}

static inline void start_watchdog() {
  connect_clock(GCLK_CLKCTRL_ID_WDT, GCLK_CLKCTRL_GEN_GCLK1);  // the core runs that generator at 32768 Hz
  WDT->CONFIG.reg = WDT_CONFIG_PER_4K;                         // 125 ms
  WDT->CTRL.reg = WDT_CTRL_ENABLE;
}

// A write during the last one's synchronisation would stall the processor.
static inline void feed_watchdog() {
  if (!WDT->STATUS.bit.SYNCBUSY) WDT->CLEAR.reg = WDT_CLEAR_CLEAR_KEY;
}

#else  // ---- Any other chip has no watchdog here, and its step clock is turned by the loop

const uint16_t MAX_RATE_HZ = 200;
const uint32_t MAX_EDGES_PER_S = 10000, STEP_CLOCK_HZ = 10000;

static inline bool start_step_clock() { return false; }
static inline void start_watchdog() {}
static inline void feed_watchdog() {}

#endif
