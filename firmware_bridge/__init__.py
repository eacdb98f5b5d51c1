"""The wire protocol, the serial link, the simulated rig and the microcontroller's C."""
