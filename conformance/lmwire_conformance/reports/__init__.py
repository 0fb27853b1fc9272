"""Reports. Whatever a subject or a case file said is shown as text, never obeyed."""
