/* A co-simulation FMU for the tests, in FMI 2 and 3: the load lags behind weight + downforce. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { SPEED, TEMPERATURE, LOAD, WEIGHT, FAULT, VALUE_COUNT };
enum { NO_FAULT, CRASH, ENDLESS_LOOP, STEP_ERROR, NOT_A_NUMBER };
enum { OK = 0, ERROR = 3 };

typedef struct { double values[VALUE_COUNT], time; } Instance;

static void *create_instance(void) {
    Instance *instance = calloc(1, sizeof(Instance));
    instance->values[LOAD] = 3.0; /* kN */
    instance->values[WEIGHT] = 3000.0;
    return instance;
}

static int set_values(Instance *instance, const unsigned *references, size_t count, const double *values) {
    for (size_t index = 0; index < count; index++) instance->values[references[index]] = values[index];
    return OK;
}

static int get_values(Instance *instance, const unsigned *references, size_t count, double *values) {
    for (size_t index = 0; index < count; index++) values[index] = instance->values[references[index]];
    return OK;
}

static int advance_time(Instance *instance, double time, double step) {
    double *values = instance->values;
    if (fabs(time - instance->time) > 1e-9) return ERROR;
    instance->time += step;
    double target = (values[WEIGHT] + 4.0 * values[SPEED] * values[SPEED]) / 1000.0;
    values[LOAD] += (target - values[LOAD]) * step / 1.0;
    /* The dry run's tire stays at 23 degC, so only a run meets the fault. */
    if (time > 1.0 && values[TEMPERATURE] > 296.16) switch ((int)values[FAULT]) {
        case CRASH: abort();
        case ENDLESS_LOOP: for (volatile bool is_looping = true; is_looping;) continue;
        case STEP_ERROR: return ERROR;
        case NOT_A_NUMBER: values[LOAD] = NAN;
    }
    return OK;
}

void *fmi2Instantiate(void) { return create_instance(); }
void fmi2FreeInstance(Instance *instance) { free(instance); }
int fmi2SetReal(Instance *i, const unsigned *r, size_t n, const double *v) { return set_values(i, r, n, v); }
int fmi2GetReal(Instance *i, const unsigned *r, size_t n, double *v) { return get_values(i, r, n, v); }
int fmi2DoStep(Instance *instance, double time, double step) { return advance_time(instance, time, step); }

void *fmi3InstantiateCoSimulation(void) { return create_instance(); }
void fmi3FreeInstance(Instance *instance) { free(instance); }
int fmi3SetFloat64(Instance *i, const unsigned *r, size_t n, const double *v) { return set_values(i, r, n, v); }
int fmi3GetFloat64(Instance *i, const unsigned *r, size_t n, double *v) { return get_values(i, r, n, v); }
int fmi3DoStep(Instance *instance, double time, double step) { return advance_time(instance, time, step); }
