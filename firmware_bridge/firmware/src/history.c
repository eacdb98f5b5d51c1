#include "history.h"

#include <string.h>

#include "target.h"

OUT_OF_LINE void history_start(History *history, double ticks) {
  memset(history, 0, sizeof *history);
  history->whole = ticks;
  history->share = ticks - history->whole;
  history->share_age = history->whole + history->share / 2;
}

OUT_OF_LINE void remember(History *history, int16_t value) {
  int16_t *values = history->values;
  memmove(values + 1, values, history->whole * sizeof *values);
  values[0] = value;
  int32_t total = 0;
  int32_t twice_weighted = 0;
  for (uint8_t row = history->whole; row--;) {  // from the oldest, so that each is added once for each tick of its age
    twice_weighted += 2 * total + values[row];
    total += values[row];
  }
  double oldest = history->share * values[history->whole];
  history->total = total + oldest;
  history->weighted = twice_weighted * 0.5 + oldest * history->share_age;
}
