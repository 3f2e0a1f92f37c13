#ifdef EAGER
#define fence(pending) __asm__ volatile("# %0" : : "n"(pending))
#else
static inline void fence(int pending) { __asm__ volatile("# %0" : : "n"(pending)); }
#endif
void stage(void) { fence(1); }
