// The processor, its pins and the encoders.
#include "chip.h"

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

void drive_wire(Chip *chip, int name, int level) {
  if (chip->wires[name].port) chip_drive(chip, chip->wires[name].port, chip->wires[name].bit, level);
}

// What the chip puts on a pin: 0, 1, or -1 if it floats.
int chip_output(Chip *chip, char port, int bit) {
  avr_ioport_state_t state;
  avr_ioctl(chip->avr, AVR_IOCTL_IOPORT_GETSTATE(port), &state);
  return state.ddr >> bit & 1 ? state.port >> bit & 1 : -1;
}

// Puts the voltage on an analogue input that its converter reads as this level, of 1023.
void chip_analogue(Chip *chip, int channel, int level) {
  avr_raise_irq(avr_io_getirq(chip->avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + channel), ceil(level * SUPPLY_MV / 1023.0));
}

static void keep_least(uint64_t *least, uint64_t value) { *least = value < *least ? value : *least; }

static void on_step(avr_irq_t *irq, uint32_t level, void *self) {
  Chip *chip = self;
  uint64_t now = chip->avr->cycle;
  if (level == irq->value) return;
  if (level) {
    chip->step_rose = now;
    keep_least(&chip->meters.shortest_setup, now - chip->direction_changed);
    keep_least(&chip->meters.shortest_enable, now - chip->enable_changed);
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

static void on_enable(avr_irq_t *irq, uint32_t level, void *self) {
  Chip *chip = self;
  if (level != irq->value) chip->enable_changed = chip->avr->cycle;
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
  shaft->count += counts;
  shaft->from += counts;
  shaft->to += counts;
  show_count(chip, index);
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
  chip->waiting_count = 0;
  chip->bus = IDLE;
  for (int port = 0; port < 26; port++)  // a reset has cleared the inputs
    for (int bit = 0; bit < 8; bit++)
      if (chip->driven[port] >> bit & 1) {
        pin(chip, 'A' + port, bit)->flags |= IRQ_FLAG_INIT;
        chip_drive(chip, 'A' + port, bit, chip->levels[port] >> bit & 1);
      }
}

static avr_cycle_count_t wake(avr_t *avr, avr_cycle_count_t when, void *self) { return when + 16; }

static void keep_quiet(avr_t *avr, const int level, const char *format, va_list arguments) {}

void *find_unit(avr_t *avr, uint32_t ioctl) {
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
  avr->frequency = CLOCK_HZ;
  avr->vcc = avr->avcc = SUPPLY_MV;
  avr->sleep = skip_sleep;
  avr->custom.data = chip;
  chip->meters = (Meters){.shortest_pulse = NEVER, .shortest_setup = NEVER, .shortest_enable = NEVER};
  chip->meters.lowest_stack = avr->ramend;
  chip->meters.magnet_reading = -1;
  chip->next_byte = NEVER;
  chip->byte_cycles = 10 * CLOCK_HZ / baud;
  for (int number = 0; number < EXTINT_COUNT; number++) avr_extint_set_strict_lvl_trig(avr, number, 0);
  avr_irq_register_notify(avr_get_interrupt_irq(avr, AVR_INT_ANY) + AVR_INT_IRQ_RUNNING, on_interrupt, chip);
  chip->reset_hook = (avr_io_t){.kind = "rig", .reset = on_reset};
  avr_register_io(avr, &chip->reset_hook);

  for (avr_io_t *unit = avr->io_port; unit; unit = unit->next)  // simavr's PWM would spoil the ports' registers
    for (int index = 0; !strcmp(unit->kind, "timer") && index < AVR_TIMER_COMP_COUNT; index++)
      ((avr_timer_t *)unit)->comp[index].com_pin.reg = 0, unit->irq[TIMER_IRQ_OUT_COMP + index].hook = NULL;

  // simavr lacks the PWM mode that the Uno layer uses. In it, the chip captures no input over its TOP.
  ((avr_timer_t *)find_unit(avr, AVR_IOCTL_TIMER_GETIRQ('1')))->wgm_op[10].top = avr_timer_wgm_reg_icr;

  attach_serial(chip);
  attach_magnet(chip);
  return chip;
}

void chip_wire(Chip *chip, int name, char port, int bit) {
  chip->wires[name].port = port;
  chip->wires[name].bit = bit;
  if (name == STEP) avr_irq_register_notify(wire(chip, name), on_step, chip);
  if (name == DIRECTION) avr_irq_register_notify(wire(chip, name), on_direction, chip);
  if (name == ENABLE) avr_irq_register_notify(wire(chip, name), on_enable, chip);
  if (name == SCL) avr_irq_register_notify(wire(chip, name), on_clock, chip);
  if (name <= ANGLE_B) show_count(chip, name / 2);
  if (name == SDA || name == SCL) drive_wire(chip, name, 1);
}

// Runs for `cycles`, while both shafts turn steadily to these counts. Returns 0 if the program crashed.
int chip_run(Chip *chip, uint64_t cycles, double position, double angle) {
  avr_t *avr = chip->avr;
  chip->start = chip->end;
  chip->end += cycles;
  for (int index = 0; index < 2; index++) {
    Shaft *shaft = &chip->shafts[index];
    shaft->from = shaft->to;
    shaft->to = index ? angle : position;
    find_next_edge(chip, shaft);
  }
  for (;;) {
    uint64_t now = avr->cycle;
    uint64_t next = chip->end;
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
  avr->flash[avr->pc] = 0xFF;
  avr->flash[avr->pc + 1] = 0xCF;  // rjmp to itself
}

void chip_close(Chip *chip) {
  avr_terminate(chip->avr);
  free(chip);
}
