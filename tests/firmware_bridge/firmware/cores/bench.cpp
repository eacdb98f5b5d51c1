// Starts the portable layer on a mock core, turns its encoders, steps, jams its I2C bus, and prints what it saw.
#include <stdio.h>

#include "pins.h"
#include "src/board.h"

static bool used[64], held_low[64], driven_high[64];
static int steps;
static struct {
  uint8_t pin;
  void (*handler)();
} lines[64];

void pinMode(uint8_t pin, PinMode) { used[pin] = true; }
void digitalWrite(uint8_t pin, int level) {
  used[pin] = true;
  if (pin == PIN_DRIVE_A && level && !driven_high[pin]) steps += driven_high[PIN_DRIVE_B] ? 1 : -1;
  driven_high[pin] = level;
}
PinStatus digitalRead(uint8_t pin) { return held_low[pin] ? LOW : HIGH; }

// A pin without an interrupt is ignored, and one that shares it takes it over. Neither is reported.
void attachInterrupt(uint8_t pin, void (*handler)(), PinStatus) {
  if (mock_line(pin) >= 0) lines[mock_line(pin)] = {pin, handler};
}

static void turn(uint8_t a, uint8_t b, int edges) {
  for (int edge = 0; edge < edges; edge++) {
    uint8_t pin = edge % 2 ? b : a;
    held_low[pin] = !held_low[pin];
    if (mock_line(pin) >= 0 && lines[mock_line(pin)].pin == pin) lines[mock_line(pin)].handler();
  }
}

// Steps at this speed for a tenth of a second, by the timer or else by the loop.
static void step(float steps_per_s) {
  board_drive_steps(steps_per_s, steps_per_s, 100000);
  for (uint32_t turn = 0; turn < mock_timer_hz / 10; turn++) mock_timer_handler();
  for (uint32_t start_us = micros(); !mock_timer_hz && micros() - start_us < 100000; mock_clock_us++) board_poll(0);
}

int main() {
  Abilities abilities = board_start();
  board_poll(0);
  printf("{\"watchdog_ms\": %u, \"fed\": %u, ", mock_watchdog_ms, mock_feeds);
  if (DRIVE_TYPE == DRIVE_STEPPER) step(abilities.max_counts_per_s), step(-0.5f * abilities.max_counts_per_s);
  printf("\"counts_per_s\": %u, \"steps\": %d, \"timed\": %d, ", abilities.max_counts_per_s, steps, mock_timer_hz > 0);

  turn(PIN_POSITION_A, PIN_POSITION_B, 40);
  if (ANGLE_SENSOR == ANGLE_ENCODER) turn(PIN_ANGLE_A, PIN_ANGLE_B, 24);
  Sensors sensors = board_sense();
  printf("\"counts\": [%u, %u], ", sensors.position, sensors.angle);
  printf("\"failed\": [%d, %d], ", sensors.position_failed, sensors.angle_failed);

  held_low[MOCK_SDA] = true;
  uint32_t jammed_us = micros();
  printf("\"jam_seen\": %d, ", board_sense().angle_failed);
  printf("\"jam_us\": %u, \"pins\": [", micros() - jammed_us);
  for (int pin = 0, count = 0; pin < 64; pin++)
    if (used[pin]) printf(count++ ? ", %d" : "%d", pin);
  printf("]}\n");
}
