"""Generated datasets that know their truth under any edit."""
