// The board layer for any Arduino, on the standard calls. What those lack is in src/chips.h.
#include "pins.h"
#if BOARD_LAYER == BOARD_PORTABLE

#include "src/chips.h"

#if ANGLE_SENSOR == ANGLE_AS5600
#include <Wire.h>
#endif

#ifndef IRAM_ATTR
#define IRAM_ATTR  // where an ESP32 or ESP8266 must keep an interrupt handler
#endif

// A pulse lasts for one turn of the step clock, and so does the pause after it. The rest is a margin.
const uint32_t MAX_STEPS_PER_S = STEP_CLOCK_HZ * 45 / 100;

#ifdef CONFIG_IDF_TARGET_ESP32
constexpr bool is_flash(int pin) { return pin >= 6 && pin <= 11; }
static_assert(!is_flash(PIN_DRIVE_A) && !is_flash(PIN_DRIVE_B) && !is_flash(PIN_DRIVE_ENABLE) &&
                  !is_flash(PIN_POSITION_A) && !is_flash(PIN_POSITION_B) && !is_flash(PIN_ANGLE_A) &&
                  !is_flash(PIN_ANGLE_B) && !is_flash(PIN_LIMIT_A) && !is_flash(PIN_LIMIT_B) &&
                  !is_flash(PIN_EMERGENCY_STOP) && !is_flash(PIN_DRIVE_C) && !is_flash(PIN_POTENTIOMETER),
              "Pins 6 to 11 of an ESP32 belong to its flash: choose others in pins.h.");
#endif

// ---- Serial port

int16_t board_read() { return Serial.read(); }

void board_write(const uint8_t *bytes, uint8_t length) {
  static int most_room;  // stays 0 on a board that does not say how much room there is
  int room = Serial.availableForWrite();
  if (room > most_room) most_room = room;
  if (room >= length || room == most_room) Serial.write(bytes, length);
}

// ---- Sensors

static Encoder position, angle;

const uint8_t LINE_A = 1, LINE_B = 2;

#define LINES(a, b) ((digitalRead(a) ? LINE_A : 0) | (digitalRead(b) ? LINE_B : 0))
static void IRAM_ATTR position_changed() { position.change<LINE_A, LINE_B>(LINES(PIN_POSITION_A, PIN_POSITION_B)); }
static void IRAM_ATTR angle_changed() { angle.change<LINE_A, LINE_B>(LINES(PIN_ANGLE_A, PIN_ANGLE_B)); }

// A number for the pin's interrupt, or -1 if it has none. On three cores, digitalPinToInterrupt only repeats the pin.
static int32_t interrupt_line(uint8_t pin) {
#if defined(ARDUINO_ARCH_RENESAS)
  uint16_t setting = getPinCfgs(pin, PIN_CFG_REQ_INTERRUPT)[0];
  return setting ? GET_CHANNEL(setting) : -1;
#elif defined(ARDUINO_ARCH_SAMD)
  EExt_Interrupts line = g_APinDescription[pin].ulExtInt;
  return line == EXTERNAL_INT_NMI ? -1 : line;
#elif defined(ARDUINO_ARCH_STM32)
  return digitalPinIsValid(pin) ? (int32_t)digitalPinToBitMask(pin) : -1;  // PA3, PB3 and PC3 share one
#else
  return (int)digitalPinToInterrupt(pin);
#endif
}

// Returns false if the pin has no interrupt, or if an earlier pin has it, whose handler would be replaced.
static bool attach(uint8_t pin, void (*changed)()) {
  static int32_t taken[4];
  static uint8_t taken_count;
  int32_t line = interrupt_line(pin);
  if (line < 0) return false;
  for (uint8_t index = 0; index < taken_count; index++)
    if (taken[index] == line) return false;
  taken[taken_count++] = line;
  attachInterrupt(digitalPinToInterrupt(pin), changed, CHANGE);
  return true;
}

// Returns whether both pins have interrupts of their own.
static bool start_encoder(Encoder &encoder, uint8_t a, uint8_t b, void (*changed)()) {
  pinMode(a, INPUT_PULLUP);
  pinMode(b, INPUT_PULLUP);
  delayMicroseconds(100);
  encoder.last_lines = LINES(a, b);
  return attach(a, changed) && attach(b, changed);
}

static bool position_works = true, angle_works = true;

#if ANGLE_SENSOR == ANGLE_AS5600
static uint16_t magnet_count;
static bool bus_has_timeout = true;

// A stuck bus must not hold up the loop with the motor on. Left alone, the cores wait from 50 ms to for ever.
static void start_magnet() {
  free_i2c_bus();
  Wire.begin();
  Wire.setClock(400000);
#if defined(ARDUINO_ARCH_AVR) || defined(ARDUINO_ARCH_RENESAS) || defined(WIRE_HAS_TIMEOUT)
  Wire.setWireTimeout(1000, true);  // in µs; if this call is missing, update the board's core
#elif defined(ARDUINO_ARCH_ESP32)
  Wire.setTimeOut(2);  // in ms
#elif defined(ARDUINO_ARCH_STM32)
#if !defined(I2C_TIMEOUT_TICK) || I2C_TIMEOUT_TICK > 2  // in ms, and fixed when the core is compiled
#error "Keep build_opt.h in the sketch's folder, or give the compiler -DI2C_TIMEOUT_TICK=2."
#endif
#else
  bus_has_timeout = false;
#endif
}

static bool read_magnet() {
  if (!bus_has_timeout && !(digitalRead(BUS_DATA) && digitalRead(BUS_CLOCK))) return false;  // an idle bus is high
  Wire.beginTransmission(AS5600_ADDRESS);
  Wire.write(AS5600_STATUS);
  if (Wire.endTransmission(false) || Wire.requestFrom(AS5600_ADDRESS, (uint8_t)3) != 3) return false;
  uint8_t status = Wire.read();
  uint8_t high = Wire.read();
  return decode_as5600(status, high, Wire.read(), magnet_count);
}
#else
static void start_magnet() {}
#endif

static uint32_t read_angle() {
#if ANGLE_SENSOR == ANGLE_ENCODER
  return angle.read();
#elif ANGLE_SENSOR == ANGLE_AS5600
  angle_works = read_magnet();
  return magnet_count;
#elif defined(__AVR__)
  return analogRead(PIN_POTENTIOMETER) << 2;
#else
  analogReadResolution(ANGLE_BITS);
  return analogRead(PIN_POTENTIOMETER);
#endif
}

Sensors board_sense() {
  uint32_t angle_count = read_angle();
  return {position.read(), angle_count, position.take_skips(), angle.take_skips(), !position_works, !angle_works};
}

bool board_flooded() { return position.skips == MOST_SKIPS || angle.skips == MOST_SKIPS; }

uint8_t board_switches() {
  return (LIMIT_SWITCHES && digitalRead(PIN_LIMIT_A) == SWITCH_PRESSED ? SWITCH_LIMIT_A : 0) |
         (LIMIT_SWITCHES && digitalRead(PIN_LIMIT_B) == SWITCH_PRESSED ? SWITCH_LIMIT_B : 0) |
         (EMERGENCY_STOP && digitalRead(PIN_EMERGENCY_STOP) == SWITCH_PRESSED ? SWITCH_EMERGENCY_STOP : 0);
}

// ---- Drive

static StepRamp<STEP_CLOCK_HZ> ramp;
static volatile bool stepping;
static bool has_step_timer;

// The handler that sends a step also counts it. The direction is set a whole turn before, and never during a pulse.
static void IRAM_ATTR turn_step_clock() {
  static int8_t due, direction = -1;
  static bool pulsing;
  if (!stepping) due = 0;
  if (pulsing) {
    pulsing = false;
    digitalWrite(PIN_DRIVE_A, LOW);
  } else if (due) {
    pulsing = true;
    digitalWrite(PIN_DRIVE_A, HIGH);
    position.edges += due;
    due = 0;
  }
  if (!stepping) return;
  due += ramp.turn();
  if (due && due != direction && !pulsing) {
    direction = due;
    digitalWrite(PIN_DRIVE_B, direction > 0);
  }
}

// Without a timer, the clock stands still while a tick is worked out, and then catches up.
static void turn_step_clock_if_due() {
  const uint8_t SHORTEST_TURN_US = 5;  // long enough for a slow driver, such as the DM542T
  static uint32_t due_us;
  uint32_t now_us = micros();
  if (!stepping) due_us = now_us;
  if ((int32_t)(now_us - due_us) < 0) return;
  due_us += 1000000 / STEP_CLOCK_HZ;
  turn_step_clock();
  delayMicroseconds(SHORTEST_TURN_US);
}

void board_drive_steps(float from, float to, uint32_t period_us) {
  digitalWrite(PIN_DRIVE_ENABLE, DRIVE_ENABLED);
  ramp.set(from, to, period_us);
  stepping = true;
}

void board_drive_duty(int16_t duty) {
  int on = ((uint32_t)abs(duty) * 255 + 16384) >> 15;  // from 15 bits to 8, rounded
  if (DRIVE_TYPE != DRIVE_TWO_PWM) {
    digitalWrite(PIN_DRIVE_B, duty >= 0);
    if (DRIVE_TYPE == DRIVE_PWM_TWO_DIR) digitalWrite(PIN_DRIVE_C, duty < 0);
    analogWrite(PIN_DRIVE_A, on);
  } else {  // between pulses both inputs are high, which brakes on every bridge and keeps the force linear
    analogWrite(PIN_DRIVE_A, duty >= 0 ? 255 : 255 - on);
    analogWrite(PIN_DRIVE_B, duty >= 0 ? 255 - on : 255);
  }
  digitalWrite(PIN_DRIVE_ENABLE, DRIVE_ENABLED);
}

void board_drive_off(bool hold) {
  digitalWrite(PIN_DRIVE_ENABLE, (STEPPER && hold) == (DRIVE_ENABLED == HIGH));
  stepping = false;
  if (!STEPPER) analogWrite(PIN_DRIVE_A, 0);
  if (DRIVE_TYPE == DRIVE_TWO_PWM) analogWrite(PIN_DRIVE_B, 0);
  if (DRIVE_TYPE == DRIVE_PWM_TWO_DIR) digitalWrite(PIN_DRIVE_B, LOW), digitalWrite(PIN_DRIVE_C, LOW);
}

// ---- Start and background work

Abilities board_start() {
  pinMode(PIN_DRIVE_A, OUTPUT);
  pinMode(PIN_DRIVE_B, OUTPUT);
  if (DRIVE_TYPE == DRIVE_PWM_TWO_DIR) pinMode(PIN_DRIVE_C, OUTPUT);
  if (STEPPER) digitalWrite(PIN_DRIVE_B, LOW);
  pinMode(PIN_DRIVE_ENABLE, OUTPUT);
  board_drive_off(false);
  if (LIMIT_SWITCHES) {
    pinMode(PIN_LIMIT_A, INPUT_PULLUP);
    pinMode(PIN_LIMIT_B, INPUT_PULLUP);
  }
  if (EMERGENCY_STOP) pinMode(PIN_EMERGENCY_STOP, INPUT_PULLUP);
  delay(SETTLING_US / 1000);
  if (!STEPPER) position_works = start_encoder(position, PIN_POSITION_A, PIN_POSITION_B, position_changed);
  if (ANGLE_SENSOR == ANGLE_AS5600) start_magnet();
  if (ANGLE_SENSOR == ANGLE_ENCODER) angle_works = start_encoder(angle, PIN_ANGLE_A, PIN_ANGLE_B, angle_changed);
  Serial.begin(SERIAL_BAUD);
  if (STEPPER) has_step_timer = start_step_clock();
  start_watchdog();
  return {FEATURES, ANGLE_BITS, MAX_RATE_HZ, STEPPER ? MAX_STEPS_PER_S : MAX_EDGES_PER_S};
}

void board_poll(uint32_t) {
  feed_watchdog();
  if (STEPPER && !has_step_timer) turn_step_clock_if_due();
}

uint32_t board_micros() { return micros(); }

#endif
