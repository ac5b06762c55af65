/* A library with a function of its own under a name that the C library has too. */
int error(int number);

int error(int number)
{
    return number + 1;
}
