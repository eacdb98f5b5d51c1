// Upright's firmware. Check the wiring in pins.h, then upload.
#include "src/core.h"

void setup() { core_start(); }

void loop() { core_poll(); }
