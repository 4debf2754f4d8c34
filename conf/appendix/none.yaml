# Only the main study.
{}
