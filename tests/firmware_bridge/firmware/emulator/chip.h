// An AVR in simavr, with encoders, a stepper driver, an AS5600 and a serial line on its pins. See chip.py.
#pragma once

#include <math.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_extint.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_timer.h>
#include <simavr/avr_twi.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_elf.h>
#include <stdlib.h>
#include <string.h>

enum { POSITION_A, POSITION_B, ANGLE_A, ANGLE_B, STEP, DIRECTION, ENABLE, SDA, SCL, WIRES };
enum { CLOCK_HZ = 16000000, SUPPLY_MV = 5000, LINE_SIZE = 65536 };
#define NEVER UINT64_MAX

typedef struct {  // shared with Python
  uint64_t shortest_pulse, shortest_setup, shortest_enable;
  int64_t steps, overruns, resets, lowest_stack;
  int64_t magnet_status, magnet_answers;
  int64_t magnet_reading;  // what the AS5600 reports in place of the truth, unless negative
} Meters;

typedef struct {
  double from, to;  // in counts, over this run
  int64_t count;
  uint64_t next_edge;
} Shaft;

typedef struct {
  Meters meters;
  avr_t *avr;
  avr_uart_t *uart;
  avr_twi_t *twi;
  avr_io_t reset_hook;
  struct { char port; uint8_t bit; } wires[WIRES];
  uint8_t driven[26], levels[26];  // by port
  Shaft shafts[2];
  uint64_t start, end, step_rose, direction_changed, enable_changed;

  uint32_t byte_cycles;
  uint8_t line[LINE_SIZE], waiting[3], output[LINE_SIZE];
  uint16_t line_head, line_tail, waiting_count, output_count;
  uint64_t next_byte;

  enum { IDLE, ADDRESSING, WRITING, READING, IGNORING } bus;
  uint8_t pointer, status;
  int held_clocks;
  uint16_t raw_angle;
} Chip;

void *find_unit(avr_t *avr, uint32_t ioctl);
void drive_wire(Chip *chip, int name, int level);
void attach_serial(Chip *chip);
void deliver_byte(Chip *chip);
void attach_magnet(Chip *chip);
void on_clock(avr_irq_t *irq, uint32_t level, void *self);
