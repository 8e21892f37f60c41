// SPDX-License-Identifier: GPL-2.0-only
/* Debian's libpython as a position-independent program. The build defines HOME. */
#include <stdlib.h>

int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
	setenv("PYTHONHOME", HOME, 1);
	setenv("PYTHONHASHSEED", "0", 1);
	return Py_BytesMain(argc, argv);
}
