// The messages and their frames, as in Upright's docs/protocol.md. Every Arduino is little-endian, like the wire.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VERSION 2
#define FULL_COMMAND 32767
#define WATCHDOG_US 100000UL
#define HEADER_SIZE 3  // a message's kind and tick
#define CRC_SIZE 2
#define PACKED __attribute__((packed))

enum { HELLO = 0x01, CONFIG, REQUEST, COMMAND, INFO = 0x81, STATE };
enum { BOOTED, IDLE, PROBING, HOMING, ARMED, BRAKING };  // modes: the drive is on in those past IDLE
enum { STOP, ZERO_POSITION, ZERO_ANGLE, PROBE, HOME, ARM, BLOCKED = 7 };
enum { DAMPS_NEVER, DAMPS_AFTER_SPINNING, DAMPS_ALWAYS };
enum { POSITION_ZEROED = 0x08, ANGLE_ZEROED = 0x10, ZEROED = POSITION_ZEROED | ANGLE_ZEROED };

typedef enum PACKED {
  NO_FAULT,
  FAULT_WATCHDOG,
  FAULT_MISSED_DEADLINES,
  FAULT_POLE_TOO_FAST,
  FAULT_DEAD_ANGLE_SENSOR,
  FAULT_HOMING_FAILED,
  FAULT_PROBE_RANGE,
  FAULT_EMERGENCY_STOP,
  FAULT_LIMIT_SWITCH,
  FAULT_NO_COUNTS,
  FAULT_WRONG_WAY,
  FAULT_BAD_COUNTS,
  FAULT_BAD_CONFIG,
  FAULT_NOT_MEASURED,
  FAULT_NOT_ZEROED,
  FAULT_NO_SWITCHES,
  FAULT_END_STOP,
} Fault;

typedef struct PACKED {
  uint8_t version, features, angle_bits;
  uint16_t max_rate_hz;
  uint32_t max_counts_per_s;
} Info;

typedef struct PACKED {
  uint8_t ticket, stepper;
  int8_t motor_direction, position_direction, angle_direction;
  uint8_t may_have_gap, damps_pole;
  uint16_t period_us;
  int16_t max_command;
  float position_per_count, radians_per_count, travel;
  float position_limit, speed_limit, gain, braking, reaction_s;
  float recoil, swing_inertia, spin_limit, stiction, jolt, jolt_distance, homing_speed;
  float swing_rate, drive_gain, damping, friction, dead_band, coasting, most_force;
  float hold_s, smoothing_s, delay_ticks, skew_ticks;
} Config;

typedef struct PACKED {
  uint8_t ticket, action;
  uint32_t counts;
} Request;

typedef struct PACKED {
  uint32_t clock_us, position, angle;
  int16_t command, latency;
  uint16_t missed;
  uint8_t status;
  Fault fault;
  uint8_t ticket;
  uint8_t switch_pulses, illegal_edges, wild_readings;
} State;

typedef struct PACKED {
  uint8_t kind;
  uint16_t tick;
  union PACKED {
    Config config;
    Request request;
    int16_t command;
    Info info;
    State state;
  };
} Message;

typedef struct {  // starts as all zeros
  union {
    Message message;
    uint8_t bytes[sizeof(Message) + CRC_SIZE];
  };
  uint8_t length, left_in_block;
  bool begun, too_long;
} Parser;

// Returns whether `byte` has completed a good message, which stays in `parser->message` until the next byte.
bool parse(Parser *parser, uint8_t byte);

#define FRAME_SIZE(message_size) (1 + (message_size) + CRC_SIZE + 1)  // a COBS length comes first, and a zero last

// Turns the message at `frame + 1` into a frame, in place. Returns the length of the frame.
uint8_t encode(uint8_t *frame);
