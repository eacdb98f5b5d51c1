// A mock of four Arduino cores, chosen by the macro that each one's build defines. See test_arduino_cores.py.
// It declares only what that core declares, and keeps the behaviour that differs: pins, interrupts and I2C timeouts.
#pragma once

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <array>
#include <functional>

enum PinStatus { LOW, HIGH, CHANGE };
enum PinMode { INPUT, OUTPUT, INPUT_PULLUP };

void pinMode(uint8_t pin, PinMode mode);
void digitalWrite(uint8_t pin, int level);
PinStatus digitalRead(uint8_t pin);
void attachInterrupt(uint8_t pin, void (*handler)(), PinStatus mode);
inline void analogWrite(uint8_t pin, int) { pinMode(pin, OUTPUT); }
inline int mock_analogue_bits = 10;
inline void analogReadResolution(int bits) { mock_analogue_bits = bits; }
inline int analogRead(uint8_t) { return 3 << (mock_analogue_bits - 2); }  // three quarters of the range
inline void noInterrupts() {}
inline void interrupts() {}

inline uint32_t mock_clock_us;
inline uint32_t micros() { return mock_clock_us; }
inline void delayMicroseconds(uint32_t us) { mock_clock_us += us; }
inline void delay(uint32_t ms) { mock_clock_us += 1000 * ms; }

// Each core's watchdog and timer end here.
inline uint32_t mock_watchdog_ms, mock_feeds, mock_timer_hz;
inline std::function<void()> mock_timer_handler;

inline struct MockSerial {
  void begin(uint32_t) {}
  int read() { return -1; }
  int availableForWrite() { return 0; }
  void write(const uint8_t *, size_t) {}
} Serial;

// In all four this repeats the pin, whether or not it has an interrupt. `mock_line` is the truth, or -1 for none.
#define digitalPinToInterrupt(pin) (pin)

#if defined(ARDUINO_ARCH_MBED)  // a Pico

#define PIN_WIRE_SDA (4u)
#define PIN_WIRE_SCL (5u)
const uint8_t MOCK_SDA = 4, A0 = 26;
inline int mock_line(uint8_t pin) { return pin; }

#elif defined(ARDUINO_ARCH_RENESAS)  // an Uno R4

const uint8_t A0 = 14, A1 = 15, A2 = 16, SDA = 18, SCL = 19, MOCK_SDA = SDA;
inline int mock_line(uint8_t pin) {
#ifdef ARDUINO_UNOR4_WIFI
  const int channels[] = {6, 5, 1, 0, -1, -1, 4, -1, 9, -1, -1, 4, 5, -1, -1, 6, 7, 2, 1, 2};
#else
  const int channels[] = {6, 5, 0, 1, -1, -1, -1, -1, 9, -1, -1, -1, 3, 4, -1, 6, 7, 2, 1, 2};
#endif
  return channels[pin];
}
enum PinCfgReq_t { PIN_CFG_REQ_INTERRUPT };
#define GET_CHANNEL(setting) ((setting & 0xF0) >> 4)
inline std::array<uint16_t, 3> getPinCfgs(uint8_t pin, PinCfgReq_t) {
  return {uint16_t(mock_line(pin) < 0 ? 0 : mock_line(pin) << 4 | 1)};
}

#elif defined(ARDUINO_ARCH_STM32)  // a Nucleo-F401RE, where a pin's interrupt is its number within its port

#define PIN_WIRE_SDA 14
#define PIN_WIRE_SCL 15
const uint8_t A0 = 46, A1 = 47, A2 = 48, SDA = PIN_WIRE_SDA, SCL = PIN_WIRE_SCL, MOCK_SDA = SDA;
inline int mock_line(uint8_t pin) {
  const int digital[] = {3, 2, 10, 3, 5, 4, 10, 8, 9, 7, 6, 7, 6, 5, 9, 8}, analog[] = {0, 1, 4};
  return pin < A0 ? digital[pin] : analog[pin - A0];
}
#define TIMER_TONE 10
enum TimerFormat_t { HERTZ_FORMAT };
struct HardwareTimer {
  uint32_t hz;
  HardwareTimer(int) {}
  void setOverflow(uint32_t overflow, TimerFormat_t) { hz = overflow; }
  void attachInterrupt(std::function<void()> handler) { mock_timer_handler = handler; }
  void resume() { mock_timer_hz = hz; }
};
#define digitalPinIsValid(pin) ((pin) < 16 || ((pin) >= A0 && (pin) <= A2))
#define digitalPinToBitMask(pin) (1u << mock_line(pin))

#elif defined(ARDUINO_ARCH_ESP32)  // a classic ESP32, which names its chip in a header and not on the command line

#define CONFIG_IDF_TARGET_ESP32 1
#define IRAM_ATTR
#define ESP_ARDUINO_VERSION_MAJOR 3
struct hw_timer_t {
  uint32_t hz;
};
inline hw_timer_t *timerBegin(uint32_t hz) { return new hw_timer_t{hz}; }
inline void timerAttachInterrupt(hw_timer_t *, void (*handler)()) { mock_timer_handler = handler; }
inline void timerAlarm(hw_timer_t *timer, uint64_t at, bool repeats, uint64_t) { mock_timer_hz = repeats * timer->hz / at; }
const uint8_t SDA = 21, SCL = 22, MOCK_SDA = SDA;
inline int mock_line(uint8_t pin) { return pin; }

#endif
