"""Result tables to figures to one HTML page."""
