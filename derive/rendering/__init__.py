"""What people read: pages, reports and plots. `pages` and `reports` are the ways in."""
