// An AVR in simavr, with encoders, a stepper driver, an AS5600 and a serial line on its pins. See chip.py.
// simavr's own receiver queues 64 bytes and its I2C unit gives wrong statuses, so both are modelled here instead.
#include <math.h>
#include <simavr/avr_extint.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_timer.h>
#include <simavr/avr_twi.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_elf.h>
#include <stdlib.h>
#include <string.h>

enum { POSITION_A, POSITION_B, ANGLE_A, ANGLE_B, STEP, DIRECTION, ENABLE, SDA, SCL, WIRES };
enum { CLOCK_HZ = 16000000, LINE_SIZE = 65536 };
enum { TWINT = 0x80, TWEA = 0x40, TWSTA = 0x20, TWSTO = 0x10, TWEN = 0x04 };
#define NEVER UINT64_MAX

typedef struct {  // shared with Python
  uint64_t shortest_pulse, shortest_setup;
  int64_t steps, overruns, resets, lowest_stack;
  int64_t magnet_status, magnet_answers;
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
  uint64_t start, end, step_rose, direction_changed;

  uint32_t byte_cycles;
  uint8_t line[LINE_SIZE], waiting[3], output[LINE_SIZE];
  uint16_t line_head, line_tail, waiting_count, output_count;
  uint64_t next_byte;

  enum { IDLE, ADDRESSING, WRITING, READING, IGNORING } bus;
  uint8_t pointer, status, held_clocks;
  uint16_t raw_angle;
} Chip;

// ---- Pins

static avr_irq_t *pin(Chip *chip, char port, int bit) {
  return avr_io_getirq(chip->avr, AVR_IOCTL_IOPORT_GETIRQ(port), bit);
}

static avr_irq_t *wire(Chip *chip, int name) { return pin(chip, chip->wires[name].port, chip->wires[name].bit); }

void chip_drive(Chip *chip, char port, int bit, int level) {
  uint8_t *driven = &chip->driven[port - 'A'], *levels = &chip->levels[port - 'A'];
  *driven |= 1 << bit;
  *levels = (*levels & ~(1 << bit)) | level << bit;
  avr_ioport_external_t external = {.name = port, .mask = *driven, .value = *levels};  // or a pull-up would win
  avr_ioctl(chip->avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(port), &external);
  avr_raise_irq(pin(chip, port, bit), level);
}

static void drive_wire(Chip *chip, int name, int level) {
  if (chip->wires[name].port) chip_drive(chip, chip->wires[name].port, chip->wires[name].bit, level);
}

// What the chip puts on a pin: 0, 1, or -1 if it floats.
int chip_output(Chip *chip, char port, int bit) {
  avr_ioport_state_t state;
  avr_ioctl(chip->avr, AVR_IOCTL_IOPORT_GETSTATE(port), &state);
  return state.ddr >> bit & 1 ? state.port >> bit & 1 : -1;
}

static void keep_least(uint64_t *least, uint64_t value) { *least = value < *least ? value : *least; }

static void on_step(avr_irq_t *irq, uint32_t level, void *self) {
  Chip *chip = self;
  uint64_t now = chip->avr->cycle;
  if (level == irq->value) return;
  if (level) {
    chip->step_rose = now;
    keep_least(&chip->meters.shortest_setup, now - chip->direction_changed);
    if (chip_output(chip, chip->wires[ENABLE].port, chip->wires[ENABLE].bit) == 0)
      chip->meters.steps += wire(chip, DIRECTION)->value ? 1 : -1;
  } else {
    keep_least(&chip->meters.shortest_pulse, now - chip->step_rose);
  }
}

static void on_direction(avr_irq_t *irq, uint32_t level, void *self) {
  Chip *chip = self;
  if (level != irq->value) chip->direction_changed = chip->avr->cycle;
}

// ---- Encoders

static void show_count(Chip *chip, int index) {
  int phase = chip->shafts[index].count & 3;
  drive_wire(chip, 2 * index, phase == 1 || phase == 2);
  drive_wire(chip, 2 * index + 1, phase >= 2);
}

static void find_next_edge(Chip *chip, Shaft *shaft) {
  int64_t last = floor(shaft->to + 0.5);
  double part = (shaft->count + (last > shaft->count ? 0.5 : -0.5) - shaft->from) / (shaft->to - shaft->from);
  shaft->next_edge = last == shaft->count ? NEVER : chip->start + fmin(fmax(part, 0), 1) * (chip->end - chip->start);
}

// Moves a shaft at once, as if edges had been lost.
void chip_jump(Chip *chip, int index, int64_t counts) {
  Shaft *shaft = &chip->shafts[index];
  shaft->count += counts, shaft->from += counts, shaft->to += counts;
  show_count(chip, index);
}

// ---- Serial line

static uint8_t on_read_byte(avr_t *avr, avr_io_addr_t address, void *self) {
  Chip *chip = self;
  uint8_t byte = chip->waiting[0];
  memmove(chip->waiting, chip->waiting + 1, 2);
  avr_clear_interrupt(avr, &chip->uart->rxc);
  avr_regbit_clear(avr, chip->uart->rxc.raised);
  if (chip->waiting_count && --chip->waiting_count) avr_raise_interrupt(avr, &chip->uart->rxc);
  return byte;
}

static int baud_matches(Chip *chip) {
  avr_uart_t *uart = chip->uart;
  int divisor = (avr_regbit_get(chip->avr, uart->ubrrh) << 8 | avr_regbit_get(chip->avr, uart->ubrrl)) + 1;
  return fabs(divisor * (avr_regbit_get(chip->avr, uart->u2x) ? 80.0 : 160.0) / chip->byte_cycles - 1) < 0.03;
}

static void deliver_byte(Chip *chip) {
  uint8_t byte = chip->line[chip->line_tail++];
  chip->next_byte = chip->line_tail == chip->line_head ? NEVER : chip->next_byte + chip->byte_cycles;
  if (!avr_regbit_get(chip->avr, chip->uart->rxen) || !baud_matches(chip)) return;
  if (chip->waiting_count == 2) {  // the shift register holds a third only until the next start bit
    chip->meters.overruns++;
    return;
  }
  chip->waiting[chip->waiting_count++] = byte;
  avr_raise_interrupt(chip->avr, &chip->uart->rxc);
}

static void on_sent_byte(avr_irq_t *irq, uint32_t byte, void *self) {
  Chip *chip = self;
  if (baud_matches(chip)) chip->output[chip->output_count++] = byte;
}

void chip_send(Chip *chip, const uint8_t *bytes, int length) {
  if (length && chip->next_byte == NEVER) chip->next_byte = chip->avr->cycle + chip->byte_cycles;
  while (length--) chip->line[chip->line_head++] = *bytes++;
}

int chip_receive(Chip *chip, uint8_t *bytes) {
  int length = chip->output_count;
  memcpy(bytes, chip->output, length);
  chip->output_count = 0;
  return length;
}

// ---- The I2C unit, with an AS5600 on its bus

static avr_cycle_count_t finish_bus_step(avr_t *avr, avr_cycle_count_t when, void *self) {
  Chip *chip = self;
  avr_regbit_setto_raw(avr, chip->twi->twsr, chip->status);
  avr_raise_interrupt(avr, &chip->twi->twi);
  return 0;
}

static uint8_t read_register(Chip *chip) {
  Shaft *shaft = &chip->shafts[1];
  switch (chip->pointer++) {
    case 0x0B: return chip->meters.magnet_status;
    case 0x0C: return (chip->raw_angle = shaft->count & 4095) >> 8;
    case 0x0D: return chip->raw_angle;
    default: return 0;
  }
}

static void on_bus_control(avr_t *avr, avr_io_addr_t address, uint8_t value, void *self) {
  Chip *chip = self;
  uint8_t *data = &avr->data[chip->twi->r_twdr];
  int bits = 9;
  if (value & TWINT || !(value & TWEN)) {
    avr_clear_interrupt(avr, &chip->twi->twi);
    avr_cycle_timer_cancel(avr, finish_bus_step, chip);
    avr->data[address] = 0;
  }
  avr->data[address] = (avr->data[address] & TWINT) | (value & ~(TWINT | TWSTO));
  if (value & TWSTO || !(value & TWEN)) chip->bus = IDLE;
  if (!(value & TWINT) || !(value & TWEN) || chip->held_clocks) return;
  if (value & TWSTA) {
    chip->status = chip->bus == IDLE ? 0x08 : 0x10, chip->bus = ADDRESSING, bits = 2;
  } else if (chip->bus == ADDRESSING) {
    int answered = *data >> 1 == 0x36 && chip->meters.magnet_answers, reading = *data & 1;
    chip->status = (reading ? 0x40 : 0x18) + (answered ? 0 : 8);
    chip->bus = !answered ? IGNORING : reading ? READING : WRITING;
  } else if (chip->bus == WRITING) {
    chip->pointer = *data, chip->status = 0x28;
  } else if (chip->bus == READING) {
    *data = read_register(chip), chip->status = value & TWEA ? 0x50 : 0x58;
  } else {
    return;
  }
  avr_cycle_timer_register(avr, bits * (16 + 2 * avr->data[chip->twi->r_twbr]), finish_bus_step, chip);
}

// The sensor holds SDA low, as when it is interrupted in a byte, until it has had this many clocks.
void chip_jam_bus(Chip *chip, int clocks) {
  chip->held_clocks = clocks;
  drive_wire(chip, SDA, !clocks);
}

static void on_clock(avr_irq_t *irq, uint32_t level, void *self) {
  Chip *chip = self;
  if (!level && irq->value && chip->held_clocks) chip_jam_bus(chip, chip->held_clocks - 1);
}

// ---- The processor

static void skip_sleep(avr_t *avr, avr_cycle_count_t cycles) {}

static void on_interrupt(avr_irq_t *irq, uint32_t vector, void *self) {
  Chip *chip = self;
  avr_t *avr = chip->avr;
  if (!vector) return;
  avr->cycle += 2 + avr->address_size;  // simavr enters a handler for nothing
  int stack = avr->data[R_SPH] << 8 | avr->data[R_SPL];
  if (stack < chip->meters.lowest_stack) chip->meters.lowest_stack = stack;
}

static void on_reset(avr_io_t *hook) {
  Chip *chip = hook->avr->custom.data;
  chip->meters.resets++;
  chip->waiting_count = 0, chip->bus = IDLE;
  for (int port = 0; port < 26; port++)  // a reset has cleared the inputs
    for (int bit = 0; bit < 8; bit++)
      if (chip->driven[port] >> bit & 1) {
        pin(chip, 'A' + port, bit)->flags |= IRQ_FLAG_INIT;
        chip_drive(chip, 'A' + port, bit, chip->levels[port] >> bit & 1);
      }
}

static avr_cycle_count_t wake(avr_t *avr, avr_cycle_count_t when, void *self) { return when + 16; }

static void keep_quiet(avr_t *avr, const int level, const char *format, va_list arguments) {}

static void *find_unit(avr_t *avr, uint32_t ioctl) {
  avr_io_t *unit = avr->io_port;
  while (unit->irq_ioctl_get != ioctl) unit = unit->next;
  return unit;
}

Chip *chip_open(const char *elf, const char *model, int baud) {
  avr_global_logger_set(keep_quiet);
  elf_firmware_t firmware = {.frequency = CLOCK_HZ};
  if (elf_read_firmware(elf, &firmware)) return NULL;
  Chip *chip = calloc(1, sizeof *chip);
  avr_t *avr = chip->avr = avr_make_mcu_by_name(model);
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->frequency = CLOCK_HZ, avr->sleep = skip_sleep, avr->custom.data = chip;
  chip->meters = (Meters){.shortest_pulse = NEVER, .shortest_setup = NEVER, .lowest_stack = avr->ramend};
  chip->next_byte = NEVER, chip->byte_cycles = 10 * CLOCK_HZ / baud;
  for (int number = 0; number < EXTINT_COUNT; number++) avr_extint_set_strict_lvl_trig(avr, number, 0);
  avr_irq_register_notify(avr_get_interrupt_irq(avr, AVR_INT_ANY) + AVR_INT_IRQ_RUNNING, on_interrupt, chip);
  chip->reset_hook = (avr_io_t){.kind = "rig", .reset = on_reset};
  avr_register_io(avr, &chip->reset_hook);

  for (avr_io_t *unit = avr->io_port; unit; unit = unit->next)  // simavr's PWM would spoil the ports' registers
    for (int index = 0; !strcmp(unit->kind, "timer") && index < AVR_TIMER_COMP_COUNT; index++)
      ((avr_timer_t *)unit)->comp[index].com_pin.reg = 0, unit->irq[TIMER_IRQ_OUT_COMP + index].hook = NULL;

  chip->uart = find_unit(avr, AVR_IOCTL_UART_GETIRQ('0'));
  chip->uart->flags = 0;
  avr->io[AVR_DATA_TO_IO(chip->uart->r_udr)].r = (typeof(avr->io[0].r)){chip, on_read_byte};
  avr_irq_register_notify(chip->uart->io.irq + UART_IRQ_OUTPUT, on_sent_byte, chip);
  chip->twi = find_unit(avr, AVR_IOCTL_TWI_GETIRQ(0));
  avr->io[AVR_DATA_TO_IO(chip->twi->r_twcr)].w = (typeof(avr->io[0].w)){chip, on_bus_control};
  return chip;
}

void chip_wire(Chip *chip, int name, char port, int bit) {
  chip->wires[name].port = port, chip->wires[name].bit = bit;
  if (name == STEP) avr_irq_register_notify(wire(chip, name), on_step, chip);
  if (name == DIRECTION) avr_irq_register_notify(wire(chip, name), on_direction, chip);
  if (name == SCL) avr_irq_register_notify(wire(chip, name), on_clock, chip);
  if (name <= ANGLE_B) show_count(chip, name / 2);
  if (name == SDA || name == SCL) drive_wire(chip, name, 1);
}

// Runs for `cycles`, while both shafts turn steadily to these counts. Returns 0 if the program crashed.
int chip_run(Chip *chip, uint64_t cycles, double position, double angle) {
  avr_t *avr = chip->avr;
  chip->start = chip->end, chip->end += cycles;
  for (int index = 0; index < 2; index++) {
    Shaft *shaft = &chip->shafts[index];
    shaft->from = shaft->to, shaft->to = index ? angle : position;
    find_next_edge(chip, shaft);
  }
  for (;;) {
    uint64_t now = avr->cycle, next = chip->end;
    for (int index = 0; index < 2; index++) {
      Shaft *shaft = &chip->shafts[index];
      while (shaft->next_edge <= now) {
        shaft->count += shaft->to > shaft->count ? 1 : -1;
        show_count(chip, index);
        find_next_edge(chip, shaft);
      }
      keep_least(&next, shaft->next_edge);
    }
    if (chip->next_byte <= now) deliver_byte(chip);
    if (chip->end <= now) return 1;
    keep_least(&next, chip->next_byte);
    avr_cycle_timer_register(avr, next > now ? next - now : 1, wake, chip);  // or it would sleep through it
    while (avr->cycle < next) {
      chip->uart->cycles_per_byte = chip->byte_cycles;  // simavr counts 11 bits
      if (avr_run(avr) >= cpu_Done) return 0;
    }
  }
}

int chip_peek(Chip *chip, int address) { return chip->avr->data[address]; }
void chip_reset(Chip *chip) { avr_reset(chip->avr); }

// The program is caught in a loop where it stands, while its interrupts go on. A reset mends it.
void chip_hang(Chip *chip) {
  avr_t *avr = chip->avr;
  while (!avr->sreg[S_I] || avr->state != cpu_Running) avr_run(avr);
  avr->pc = avr->flashend - 1;
  avr->flash[avr->pc] = 0xFF, avr->flash[avr->pc + 1] = 0xCF;  // rjmp to itself
}

void chip_close(Chip *chip) {
  avr_terminate(chip->avr);
  free(chip);
}
