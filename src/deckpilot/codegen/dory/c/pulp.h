/* DORY includes this header of PulpOS, which FreeRTOS lacks, and uses nothing from it. */
