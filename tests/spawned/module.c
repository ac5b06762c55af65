/* A library that a program loads by dlopen. */
int module_count(void);

static _Thread_local int count;

int module_count(void)
{
    return ++count;
}
