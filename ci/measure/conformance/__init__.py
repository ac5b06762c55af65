"""Generated programs, run on the engine and on Linux's rxe."""
