// SPDX-License-Identifier: GPL-2.0-only
int first;
int main;
int last;
