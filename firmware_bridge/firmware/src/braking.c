#include "braking.h"

// braking.py gives the reason for each of these.
#define SETTLING_S 0.6025
#define BRAKING_S 0.8525
#define CALMING_S 0.5525
#define RETREAT_S 0.1525
#define DAMPING_S 6.0025
#define POLE_DAMPING_S 5.1025
#define HANGING_RAD 0.4
#define RETURN_PER_S 5.0
#define CENTRING_PER_S 1.25
#define CALMING_RETURN_PER_S 3.0
#define CALMING_RATE 2.0
#define SWAYING_PER_S 1.0
#define CALM_REACTIONS 2.1
#define DRIFT_REACTIONS 4
#define LEAST_DRIFT (1.0 / 24)

#define CALM_SPEED 0.5       // as a share of the speed that shows a drive to run the wrong way
#define STILL_SPEED 0.25     // likewise
#define TURNING_SPEED 0.125  // as a share of the speed that one count looks like

// Once the drive is off, the swinging pole sways it by κ about the centre of mass, which must leave room.
static double return_speed(const Motion *motion, double position) {
  double recoil = motion->config.recoil;
  double centre_of_mass = position - motion->position_backlog + recoil * motion->sine;
  double room = fmax(motion->limits.position - recoil, 0);
  return RETURN_PER_S * (clip_size(centre_of_mass, room) - centre_of_mass);
}

static OUT_OF_LINE bool approach(Brake *brake, const Motion *motion, double momentum, double wanted, double *command) {
  const Limits *limits = &motion->limits;
  brake->seconds += limits->period_s;
  brake->calm_s = fabs(momentum) < CALM_SPEED * motion->wrong_speed ? brake->calm_s + limits->period_s : 0;
  // As the drive turns round, the pole holds no momentum either, however roughly its share is known.
  bool turning = motion->speed * brake->last_speed < 0 || fabs(motion->speed) < TURNING_SPEED * motion->count_speed;
  brake->last_speed = motion->speed;
  brake->drift += (momentum - brake->drift) * limits->period_s / (DRIFT_REACTIONS * limits->reaction_s);
  bool calm = brake->calm_s > CALM_REACTIONS * limits->reaction_s;
  // A pole that spins fast may never leave it calm, so late on it takes any good moment.
  bool settled = brake->seconds > SETTLING_S ? calm || fabs(momentum) < STILL_SPEED * motion->wrong_speed
                                             : calm && fabs(brake->drift) < motion->reach * LEAST_DRIFT;
  *command = clip_size((wanted - momentum) * limits->command_per_speed, 1);
  return !(turning && settled) && brake->seconds <= BRAKING_S;
}

// The command of a damper on the drive's speed plus `lead`. `rate` is its strength, as a multiple of ω.
static double damp(const Motion *motion, double lead, double rate) {
  double for_swing = rate * motion->config.swing_rate / motion->config.drive_gain;
  return clip_size(-(motion->speed + lead) * fmin(for_swing, 1 / (motion->limits.gain * motion->limits.reaction_s)), 1);
}

bool steer_brake(Brake *brake, const Motion *motion, double position, double *command) {
  brake->is_swayed |= motion->config.recoil * fabs(motion->spin) > SWAYING_PER_S * motion->reach;
  if (brake->is_swayed && fabs(motion->momentum) < motion->limits.braking * (CALMING_S - brake->seconds)) {
    // A drive that follows the momentum leaves the pole its swing. One that yields slowly takes the swing out.
    brake->seconds += motion->limits.period_s;
    brake->last_speed = motion->speed;
    *command = damp(motion, CALMING_RETURN_PER_S * position + motion->speed_gain, CALMING_RATE);
    return true;
  }
  return approach(brake, motion, motion->momentum, return_speed(motion, position) - motion->speed_gain, command);
}

bool steer_without_position(Brake *brake, const Motion *motion, double position, int8_t retreat, double *command) {
  double wanted = return_speed(motion, position + motion->reckoned.distance);
  if (brake->seconds < RETREAT_S) {
    wanted = retreat * motion->wrong_speed;
    brake->calm_s = 0;
  }
  return approach(brake, motion, motion->reckoned.momentum, wanted, command);
}

bool is_dragged(Brake *brake, const Motion *motion) {
  double period = motion->limits.period_s;
  brake->seconds += period;
  brake->calm_s = fabs(motion->speed) < STILL_SPEED * motion->wrong_speed ? brake->calm_s + period : 0;
  // Half a swing passes through its fastest.
  return brake->calm_s * motion->config.swing_rate <= M_PI && brake->seconds <= DAMPING_S;
}

bool pole_swings(Brake *brake, const Motion *motion) {
  if (!motion->angle_known || brake->damped_s > POLE_DAMPING_S) return false;
  if (fabs(motion->spin) / motion->config.swing_rate + fabs(motion->from_hanging) < HANGING_RAD) return false;
  brake->damped_s += motion->limits.period_s;
  brake->calm_s = 0;
  return true;
}

double damping_command(const Motion *motion, double position) { return damp(motion, CENTRING_PER_S * position, 1); }
