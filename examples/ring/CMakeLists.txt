# Links the example into a target of its own, fuzz_ring, against an installed rocefuzz.
cmake_minimum_required(VERSION 3.25)
project(ring C)

find_package(rocefuzz REQUIRED)
rocefuzz_add_target(ring SOURCES ring.c)
