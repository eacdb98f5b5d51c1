#include "protocol.h"

// With its kind and tick; 0 for an unknown kind.
static uint8_t size_of(uint8_t kind) {
  switch (kind) {
    case HELLO: return 3;
    case CONFIG: return 3 + sizeof(Config);
    case REQUEST: return 3 + sizeof(Request);
    case COMMAND: return 3 + sizeof(int16_t);
    case INFO: return 3 + sizeof(Info);
    case STATE: return 3 + sizeof(State);
    default: return 0;
  }
}

// Polynomial 0x1021 from 0xFFFF, in single bytes for an 8-bit processor's sake.
static uint16_t crc(const uint8_t *bytes, uint8_t length) {
  uint8_t high = 0xFF, low = 0xFF;
  while (length--) {
    uint8_t x = high ^ *bytes++;
    x ^= x >> 4;
    high = low ^ (uint8_t)(x << 4) ^ (x >> 3);
    low = x ^ (uint8_t)(x << 5);
  }
  return (uint16_t)high << 8 | low;
}

bool parse(Parser *parser, uint8_t byte) {
  if (!byte) {
    uint8_t length = parser->length;
    bool whole = !parser->too_long && !parser->left_in_block && length > 2;
    parser->length = parser->left_in_block = 0;
    parser->begun = parser->too_long = false;
    return whole && length == size_of(parser->message.kind) + 2 && !crc(parser->bytes, length);
  }
  if (parser->left_in_block) {
    parser->left_in_block--;
  } else {  // COBS: the length of the next block stands in for a zero
    parser->left_in_block = byte - 1;
    byte = 0;
    if (!parser->begun) {
      parser->begun = true;
      return false;
    }
  }
  if (parser->length < sizeof parser->bytes) parser->bytes[parser->length++] = byte;
  else parser->too_long = true;
  return false;
}

uint8_t encode(const Message *message, uint8_t frame[FRAME_SIZE]) {
  const uint8_t *bytes = (const uint8_t *)message;
  uint8_t size = size_of(message->kind), end = size + 3;
  uint16_t check = crc(bytes, size);
  for (uint8_t index = 0; index < size; index++) frame[index + 1] = bytes[index];
  frame[0] = frame[end] = 0, frame[size + 1] = check >> 8, frame[size + 2] = check;
  for (uint8_t index = end, next_zero = end; index--;)  // COBS: each zero becomes the distance to the next
    if (!frame[index]) frame[index] = next_zero - index, next_zero = index;
  return end + 1;
}
