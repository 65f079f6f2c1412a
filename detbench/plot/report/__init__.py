"""Write a self-contained HTML report with the error analysis and the worst images."""
