/* A program that embeds Python, as an application server does. It says that it has started, and runs its argument. */
#include <Python.h>

int main(int argc, char **argv) {
    puts("once");
    fflush(stdout);
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    PyConfig_SetBytesString(&config, &config.program_name, argv[0]);
    if (argc != 2 || PyStatus_Exception(Py_InitializeFromConfig(&config))) {
        return 2;
    }
    return PyRun_SimpleString(argv[1]) || Py_FinalizeEx();
}
