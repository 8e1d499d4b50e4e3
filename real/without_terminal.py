"""A script that gives up the controlling terminal, and then becomes the command that follows it.

A process may type into its controlling terminal, so a sandbox must have none. A new session would see to that
too, but Linux schedules each session as a group, and a yield between groups slows every call.
"""

import errno
import fcntl
import os
import sys
import termios

if __name__ == "__main__":
    try:
        fcntl.ioctl(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK), termios.TIOCNOTTY)
    except OSError as error:
        if error.errno != errno.ENXIO:  # It has none.
            sys.exit(f"tailtwin: a sandbox cannot give up the terminal: {error}")
    os.execv(sys.argv[1], sys.argv[1:])
