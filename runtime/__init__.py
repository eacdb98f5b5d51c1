"""What runs beside the rig: the policy file, the connection and the control loop."""
