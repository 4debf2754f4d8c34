# Nothing leaves the machine.
{}
