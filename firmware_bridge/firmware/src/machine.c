// The order of the steps in a tick.
#include "machine.h"

#include <string.h>

void machine_start(BoardState *board, Info info) {
  memset(board, 0, sizeof *board);
  board->info = info;
  if (HAS_ABSOLUTE_ANGLE(&info)) board->angle_filter.mask = (1UL << info.angle_bits) - 1;
  adopt_boot_config(board);
}

void machine_tick(BoardState *board, uint32_t clock_us, const Sensors *sensors, State *state) {
  const Config *config = &board->motion.config;
  read_sensors(board, sensors);
  if (!board->answered) board->missed++;
  check_counts(board, sensors);
  if (board->mode > IDLE) check_for_faults(board);
  int16_t chosen = board->mode > IDLE ? lrint(choose_command(board) * FULL_COMMAND) : 0;
  int16_t most = config->max_command;
  board->applied = chosen > most ? most : chosen < -most ? -most : chosen;
  if (board->mode <= IDLE) {
    board->zeroed &= ~board->zeros_to_forget;
    board->zeros_to_forget = 0;
  }
  if (IS_STEPPER(config)) {
    ramp_speed(board);
    energise_coils(board, clock_us - board->clock_us);
  }

  state->clock_us = clock_us;
  state->position = directed(board->position, board->position_direction);
  state->angle = directed(board->angle, config->angle_direction);
  state->command = board->applied;
  state->latency = board->latency;
  state->missed = board->missed;
  state->status = board->mode | board->zeroed | board->switches;
  state->fault = board->fault;
  state->ticket = board->ticket;
  state->switch_pulses = board->switch_pulses;
  state->illegal_edges = board->illegal_edges;
  state->wild_readings = board->wild_readings;

  board->tick_count++;
  board->clock_us = clock_us;
  board->latency = 0;
  board->answered = false;
}

void machine_finish_tick(BoardState *board) {
  if (!IS_STEPPER(&board->motion.config)) reckon_if_due(board);
  if (board->mode > IDLE) note_command(&board->motion, board->applied * PER_COMMAND);
}
