// Choosing the command for the coming tick, in each mode in which the drive is on.
#include "machine.h"

static double guarded(const BoardState *board, double command) {
  Outlook outlook = look_ahead(&board->motion, known_position(board), !board->angle_dead);
  return guard(&board->motion.limits, &outlook, command);
}

// Returns false once homing has arrived or failed. Braking then starts in the same tick.
static bool homing_command(BoardState *board, double *command) {
  if (!steer_homing(&board->homing, &board->motion, distance_from(board, board->start), board->switches, command)) {
    start_braking(board, FAULT_HOMING_FAILED);
    return false;
  }
  if (board->homing.leg != ARRIVED) return true;
  uint32_t centre = lrint(board->homing.centre / board->motion.config.position_per_count);
  board->position -= board->start + directed(centre, board->position_direction);
  board->zeroed |= POSITION_ZEROED;
  start_braking(board, NO_FAULT);
  return false;
}

// Returns false once the drive can go off.
static bool braking_command(BoardState *board, double *command) {
  const Motion *motion = &board->motion;
  if (IS_STEPPER(&motion->config)) {  // it brakes as hard as it may, so the guard has nothing to add
    if (!board->step_speed) return false;
    *command = clip_size(-board->step_speed / (motion->limits.gain * motion->limits.period_s), 1);
    return true;
  }
  if (board->direction_unknown) return undo_probe(&board->probe, motion, command);
  double position = known_position(board);
  if (board->retreat) {  // there are no counts for the guard to use
    reckon_if_due(board);
    finish_reckoning(&board->motion.reckoned, motion);
    return steer_without_position(&board->brake, motion, position, board->retreat, command);
  }
  Brake *brake = &board->brake;
  uint8_t damps_from = board->fault == FAULT_POLE_TOO_FAST ? DAMPS_AFTER_SPINNING : DAMPS_ALWAYS;
  bool damps = motion->config.damps_pole >= damps_from;
  if (board->angle_dead ? is_dragged(brake, motion) : damps && pole_swings(brake, motion)) {
    *command = damping_command(motion, position);
  } else if (board->angle_dead || !steer_brake(brake, motion, position, command)) {
    return false;
  }
  *command = guarded(board, *command);
  return true;
}

double choose_command(BoardState *board) {
  double command = board->wanted * PER_COMMAND;
  if (board->mode == ARMED) return guarded(board, command);
  if (board->mode == PROBING) return limit_probe(&board->probe, &board->motion, command);
  if (MAY_HAVE_LIMIT_SWITCHES && board->mode == HOMING && homing_command(board, &command)) return command;
  if (braking_command(board, &command)) return command;
  board->mode = IDLE;
  return 0;
}
