// The board layer for an Uno or Nano, on the ATmega328P's own registers. Timer 1 makes the PWM or the steps.
#include "pins.h"
#if BOARD_LAYER == BOARD_UNO

#if !defined(__AVR_ATmega328P__) || F_CPU != 16000000
#error "This is not a 16 MHz Uno or Nano: choose the right board, or set BOARD_LAYER to BOARD_PORTABLE in pins.h."
#endif

#include <avr/sleep.h>
#include <util/twi.h>

#include "src/parts.h"

#define PIN_MASK(pin) _BV((pin) < 8 ? (pin) : (pin) < 14 ? (pin) - 8 : (pin) - 14)
#define PIN_INPUTS(pin) ((pin) < 8 ? PIND : (pin) < 14 ? PINB : PINC)
#define PIN_OUTPUTS(pin) ((pin) < 8 ? PORTD : (pin) < 14 ? PORTB : PORTC)
#define WRITE(pin, high) ((high) ? PIN_OUTPUTS(pin) |= PIN_MASK(pin) : PIN_OUTPUTS(pin) &= ~PIN_MASK(pin))
#define PRESSED(pin) ((bool)(PIN_INPUTS(pin) & PIN_MASK(pin)) == SWITCH_PRESSED)

const uint16_t PWM_TOP = F_CPU / 2 / PWM_HZ;
const uint32_t STEP_CLOCK_HZ = 40000;  // at most one step each
const uint16_t BAUD_DIVISOR = (F_CPU / 8 + SERIAL_BAUD / 2) / SERIAL_BAUD;
const uint32_t MAGNET_SILENCE_US = 5000;  // long enough for a retry after noise on the bus
const uint32_t BUS_CLOCK_HZ = 400000;
const uint16_t BUS_STUCK_US = 1000;  // a step of an exchange takes far less
const uint16_t SLEEP_US = 1200;      // the timer of micros() ends a sleep within 1024 µs
const uint16_t MAX_RATE_HZ = 400;
const uint32_t MAX_STEPS_PER_S = STEP_CLOCK_HZ * 9 / 10;  // with a margin below one step in every turn of the clock

static_assert(STEPPER || (PIN_DRIVE_A == 9 && PIN_DRIVE_B == 10), "An H-bridge needs pins 9 and 10.");
static_assert(ANGLE_SENSOR != ANGLE_POTENTIOMETER || (PIN_POTENTIOMETER >= A0 && PIN_POTENTIOMETER <= A7),
              "A potentiometer needs an analogue pin.");
static_assert(PWM_HZ >= 1000 && PWM_HZ <= 40000, "PWM_HZ must be from 1000 to 40000.");
constexpr float BAUD_RATIO = F_CPU / 8.0 / BAUD_DIVISOR / SERIAL_BAUD;
static_assert(SERIAL_BAUD <= 500000 && BAUD_RATIO > 0.975 && BAUD_RATIO < 1.025,
              "This board cannot keep that SERIAL_BAUD: use 500000, 250000 or 115200.");

// ---- Serial port. Arduino's own handlers are twice as long, and would hold up the encoders'.

// The indices wrap by themselves. The receiving queue must hold all that can arrive during the longest tick.
const uint8_t SENDING_SIZE = 128;  // four states; a power of two, so that the indices can wrap past it
static volatile struct {
  uint8_t bytes[256], head, tail;
} received;
static volatile struct {
  uint8_t bytes[SENDING_SIZE], head, tail;
} sending;

ISR(USART_RX_vect) {
  uint8_t head = received.head;
  received.bytes[head++] = UDR0;
  if (head != received.tail) received.head = head;
}

ISR(USART_UDRE_vect) {
  uint8_t tail = sending.tail;
  if (tail != sending.head) UDR0 = sending.bytes[tail++ % SENDING_SIZE];
  if (tail == sending.head) UCSR0B &= ~_BV(UDRIE0);
  sending.tail = tail;
}

int16_t board_read() { return received.tail == received.head ? -1 : received.bytes[received.tail++]; }

void board_write(const uint8_t *bytes, uint8_t length) {
  uint8_t head = sending.head;
  if (length > SENDING_SIZE - (uint8_t)(head - sending.tail)) return;
  while (length--) sending.bytes[head++ % SENDING_SIZE] = *bytes++;
  sending.head = head;
  UCSR0B |= _BV(UDRIE0);
}

// ---- Sensors

// Each of the three ports has one pin-change interrupt, and this is its number.
constexpr uint8_t port_of(uint8_t pin) { return pin < 8 ? 2 : pin < 14 ? 0 : 1; }

template <bool IS_FITTED, uint8_t A, uint8_t B>
struct EncoderPins {
  static_assert(!IS_FITTED || (A != B && A >= 2 && B >= 2 && A <= A5 && B <= A5), "An encoder needs two free pins.");
  static constexpr uint8_t mask(uint8_t port) {
    return !IS_FITTED ? 0 : (port_of(A) == port ? PIN_MASK(A) : 0) | (port_of(B) == port ? PIN_MASK(B) : 0);
  }
  static const bool IS_SPLIT = IS_FITTED && port_of(A) != port_of(B);
  static const uint8_t LINE_A = IS_SPLIT ? 1 : PIN_MASK(A), LINE_B = IS_SPLIT ? 2 : PIN_MASK(B);

  static IN_HANDLER uint8_t lines() {
    if (!IS_SPLIT) return PIN_INPUTS(A) & (LINE_A | LINE_B);
    return (PIN_INPUTS(A) & PIN_MASK(A) ? LINE_A : 0) | (PIN_INPUTS(B) & PIN_MASK(B) ? LINE_B : 0);
  }
  static IN_HANDLER void follow(Encoder &encoder, uint8_t port) {
    if (mask(port)) encoder.change<LINE_A, LINE_B>(lines());
  }
  static void pull_up() {
    if (IS_FITTED) pinMode(A, INPUT_PULLUP), pinMode(B, INPUT_PULLUP);
  }
};
using PositionPins = EncoderPins<!STEPPER, PIN_POSITION_A, PIN_POSITION_B>;
using AnglePins = EncoderPins<ANGLE_SENSOR == ANGLE_ENCODER, PIN_ANGLE_A, PIN_ANGLE_B>;

// A handler takes longer if it must read two ports, or look at both encoders.
constexpr bool is_shared(uint8_t port) { return PositionPins::mask(port) && AnglePins::mask(port); }
const bool SLOW_HANDLERS = PositionPins::IS_SPLIT || AnglePins::IS_SPLIT || is_shared(0) || is_shared(1) || is_shared(2);
const uint32_t MAX_EDGES_PER_S = SLOW_HANDLERS ? 30000 : 50000;

static Encoder position, angle;
static uint16_t magnet_count;
static uint32_t magnet_heard_us;

static IN_HANDLER void follow_encoders(uint8_t port) {
  PositionPins::follow(position, port);
  AnglePins::follow(angle, port);
}

ISR(PCINT0_vect) { follow_encoders(0); }
ISR(PCINT1_vect) { follow_encoders(1); }
ISR(PCINT2_vect) { follow_encoders(2); }

// One conversion, which takes 52 µs. A mean of several would be wild where the reading jumps across the gap.
static uint16_t read_potentiometer() {
  ADMUX = _BV(REFS0) | ((PIN_POTENTIOMETER - A0) & 7);
  ADCSRA = _BV(ADEN) | _BV(ADSC) | _BV(ADPS2) | _BV(ADPS1);  // a clock of 250 kHz
  loop_until_bit_is_clear(ADCSRA, ADSC);
  return ADC << 2;
}

// Reads the AS5600 over and over, one step of the exchange at a call, and never waits for the bus.
static void poll_magnet() {
  static uint8_t bytes[3], length;
  static uint32_t stepped_us;
  const uint8_t GO = _BV(TWINT) | _BV(TWEN);
  uint32_t now_us = micros();
  bool ready = TWCR & _BV(TWINT);
  if (!ready && now_us - stepped_us < BUS_STUCK_US) return;
  stepped_us = now_us;
  switch (ready ? TW_STATUS : TW_NO_INFO) {
    case TW_START:
      TWDR = AS5600_ADDRESS << 1 | TW_WRITE;
      TWCR = GO;
      break;
    case TW_MT_SLA_ACK:
      TWDR = AS5600_STATUS;
      TWCR = GO;
      break;
    case TW_MT_DATA_ACK:
      TWCR = GO | _BV(TWSTA);
      break;
    case TW_REP_START:
      TWDR = AS5600_ADDRESS << 1 | TW_READ;
      TWCR = GO;
      break;
    case TW_MR_SLA_ACK:
      length = 0;
      TWCR = GO | _BV(TWEA);
      break;
    case TW_MR_DATA_ACK:
      bytes[length++ & 1] = TWDR;
      TWCR = length < 2 ? GO | _BV(TWEA) : GO;
      break;
    case TW_MR_DATA_NACK:
      if (decode_as5600(bytes[0], bytes[1], TWDR, magnet_count)) magnet_heard_us = now_us;
      TWCR = GO | _BV(TWSTO) | _BV(TWSTA);
      break;
    default:  // no answer, or a stuck bus
      TWCR = 0;
      free_i2c_bus();
      TWCR = GO | _BV(TWSTA);
  }
}

Sensors board_sense() {
  if (ANGLE_SENSOR == ANGLE_ENCODER)
    return {position.read(), angle.read(), position.take_skips(), angle.take_skips(), false, false};
  if (ANGLE_SENSOR == ANGLE_POTENTIOMETER)
    return {position.read(), read_potentiometer(), position.take_skips(), 0, false, false};
  bool silent = micros() - magnet_heard_us > MAGNET_SILENCE_US;
  return {position.read(), magnet_count, position.take_skips(), 0, false, silent};
}

// Edges can come slowly enough to be counted, and yet leave the loop no time to steer or brake. That is a flood too.
static void watch_edge_rate() {
  // At this pace the handlers, with a stepper's, take four fifths of the time. It is far past MAX_EDGES_PER_S.
  const uint8_t FLOOD_US_PER_EDGE = (STEPPER ? 7 : 5) + (SLOW_HANDLERS ? 2 : 0);
  const uint8_t SPARE_EDGES = 16;  // so that a very short interval cannot decide
  static uint16_t last_position, last_angle, last_us;
  uint16_t now_position = STEPPER ? 0 : position.read_edges();
  uint16_t now_angle = ANGLE_SENSOR == ANGLE_ENCODER ? angle.read_edges() : 0;
  uint16_t now_us = micros();
  int16_t moved = now_position - last_position;
  int16_t turned = now_angle - last_angle;
  int16_t excess_edges = abs(moved) + abs(turned) - SPARE_EDGES;
  if (excess_edges > 0 && (uint16_t)excess_edges * FLOOD_US_PER_EDGE > now_us - last_us)
    (abs(moved) > abs(turned) ? position : angle).skips = MOST_SKIPS;
  last_position = now_position;
  last_angle = now_angle;
  last_us = now_us;
}

bool board_flooded() { return position.skips == MOST_SKIPS || angle.skips == MOST_SKIPS; }

uint8_t board_switches() {
  return (LIMIT_SWITCHES && PRESSED(PIN_LIMIT_A) ? SWITCH_LIMIT_A : 0) |
         (LIMIT_SWITCHES && PRESSED(PIN_LIMIT_B) ? SWITCH_LIMIT_B : 0) |
         (EMERGENCY_STOP && PRESSED(PIN_EMERGENCY_STOP) ? SWITCH_EMERGENCY_STOP : 0);
}

// ---- Drive

static StepRamp<STEP_CLOCK_HZ> ramp;

#if DRIVE_TYPE == DRIVE_STEPPER
// The handler that sends a step also counts it. The pin stays high during its arithmetic, which times the pulse.
ISR(TIMER1_COMPA_vect) {
  static int8_t due;
  if (due) {
    WRITE(PIN_DRIVE_A, HIGH);
    position.edges += due;
  }
  due = ramp.turn();
  WRITE(PIN_DRIVE_A, LOW);
  if (due) WRITE(PIN_DRIVE_B, due > 0);  // a whole turn of the clock before its step
}
#endif

void board_drive_steps(float from, float to, uint32_t period_us) {
  WRITE(PIN_DRIVE_ENABLE, DRIVE_ENABLED);
  ramp.set(from, to, period_us);
  if (!TIMSK1) TIFR1 = _BV(OCF1A);  // or the first two turns could come too close for a driver
  TIMSK1 = _BV(OCIE1A);
}

void board_drive_duty(int16_t duty) {
  uint16_t on = ((uint32_t)abs(duty) * 2 * PWM_TOP + 32768) >> 16;  // from 15 bits to the timer's range, rounded
  if (DRIVE_TYPE != DRIVE_TWO_PWM) {
    OCR1A = on;
    WRITE(PIN_DRIVE_B, duty >= 0);
    if (DRIVE_TYPE == DRIVE_PWM_TWO_DIR) WRITE(PIN_DRIVE_C, duty < 0);
    TCCR1A = _BV(WGM11) | _BV(COM1A1);
  } else {  // between pulses both inputs are high, which brakes on every bridge and keeps the force linear
    OCR1A = duty >= 0 ? PWM_TOP : PWM_TOP - on;
    OCR1B = duty >= 0 ? PWM_TOP - on : PWM_TOP;
    TCCR1A = _BV(WGM11) | _BV(COM1A1) | _BV(COM1B1);
  }
  WRITE(PIN_DRIVE_ENABLE, DRIVE_ENABLED);
}

void board_drive_off(bool hold) {
  WRITE(PIN_DRIVE_ENABLE, STEPPER && hold ? DRIVE_ENABLED : !DRIVE_ENABLED);
  if (STEPPER) {
    TIMSK1 = 0;
  } else {
    TCCR1A = _BV(WGM11);
    OCR1A = OCR1B = 0;
  }
  if (DRIVE_TYPE == DRIVE_PWM_TWO_DIR) WRITE(PIN_DRIVE_B, LOW), WRITE(PIN_DRIVE_C, LOW);
}

// ---- Start and background work

Abilities board_start() {
  WRITE(PIN_DRIVE_ENABLE, !DRIVE_ENABLED);
  pinMode(PIN_DRIVE_ENABLE, OUTPUT);
  pinMode(PIN_DRIVE_A, OUTPUT);
  pinMode(PIN_DRIVE_B, OUTPUT);
  if (DRIVE_TYPE == DRIVE_PWM_TWO_DIR) pinMode(PIN_DRIVE_C, OUTPUT);
  if (STEPPER) {
    start_timer_1(STEP_CLOCK_HZ);
  } else {  // phase-correct PWM, which reaches both 0 and 100%
    TCCR1A = _BV(WGM11);
    TCCR1B = _BV(WGM13) | _BV(CS10);
    ICR1 = PWM_TOP;
    TCNT1 = 0;
  }

  if (LIMIT_SWITCHES) {
    pinMode(PIN_LIMIT_A, INPUT_PULLUP);
    pinMode(PIN_LIMIT_B, INPUT_PULLUP);
  }
  if (EMERGENCY_STOP) pinMode(PIN_EMERGENCY_STOP, INPUT_PULLUP);
  PositionPins::pull_up();
  AnglePins::pull_up();
  PCMSK0 = PositionPins::mask(0) | AnglePins::mask(0);
  PCMSK1 = PositionPins::mask(1) | AnglePins::mask(1);
  PCMSK2 = PositionPins::mask(2) | AnglePins::mask(2);
  TWBR = (F_CPU / BUS_CLOCK_HZ - 16) / 2;
  for (uint32_t start_us = micros(); micros() - start_us < SETTLING_US;)
    if (ANGLE_SENSOR == ANGLE_AS5600) poll_magnet();
  position.last_lines = PositionPins::lines();
  angle.last_lines = AnglePins::lines();
  PCICR = _BV(PCIE0) | _BV(PCIE1) | _BV(PCIE2);

  UCSR0A = _BV(U2X0);
  UBRR0 = BAUD_DIVISOR - 1;
  UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
  wdt_enable(WDTO_15MS);
  return {FEATURES, ANGLE_BITS, MAX_RATE_HZ, STEPPER ? MAX_STEPS_PER_S : MAX_EDGES_PER_S};
}

void board_poll(uint32_t idle_us) {
  static uint8_t last_ms;
  uint8_t now_ms = millis();
  if (now_ms != last_ms) {
    last_ms = now_ms;
    wdt_reset();  // only here, as a flood of edges can stop the clock, and so the ticks, while the loop runs on
    watch_edge_rate();
  }
  if (ANGLE_SENSOR == ANGLE_AS5600) poll_magnet();
  if (ANGLE_SENSOR == ANGLE_AS5600 || idle_us < SLEEP_US) return;
  sleep_enable();
  cli();
  if (received.tail == received.head) asm volatile("sei\n\tsleep");  // no byte can slip in between these two
  sei();
}

uint32_t board_micros() { return micros(); }

#endif
