"""What pinsmith knows: the profiles, rules and tables in profiles/, read into typed values."""
