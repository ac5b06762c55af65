"""Every limit of the log readers. Together they bound the memory that any log takes."""

#: Bytes read, decoded and cleaned at a time. Lines may be longer.
CHUNK = 1 << 20
#: Characters after a headline in which its stack is looked for.
WINDOW = 1 << 18
#: Characters before a headline that its format may look at.
LOOK_BACK = 600
#: Characters after a headline in which a stack with no words before it is taken for that report's.
#: As many are kept of the text that has been parsed.
REMEMBERED = 1 << 14
#: No headline's pattern matches more characters than this.
HEADLINE = 2048
#: Characters that one frame may take; C++ names are long.
FRAME_LENGTH = 2048
#: Frames kept of each stack, and characters kept of each name or path.
FRAMES = 64
NAME_LENGTH = 256
#: Frames read of each stack, with those of runtimes.
LOGGED_FRAMES = 4 * FRAMES
#: Characters kept of a report's text.
EXCERPT = 8192
#: Tasks or containers whose interleaved lines are read apart at one time.
WRITERS = 32
#: Repeats of one fault in a log that keep their own text and frames.
COPIES = 100
#: Reports of a log that are listed one by one; later repeats are only counted.
LISTED = 50_000
#: Different faults in a log. One with more is refused.
FAULTS = 10_000
#: Characters before a crash handler's stack in which its cause is looked for.
CAUSE = 1500
#: Characters of other output that may stand between two frames of such a stack.
FRAME_GAP = 400
