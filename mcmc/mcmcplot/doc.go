// Package mcmcplot draws trace and density plots of a sampler's result, with gonum.org/v1/plot.
// It is apart from package mcmc so that programs which draw nothing link no fonts.
//
// [Save] makes a page of both for several elements. [Trace] and [Density] return one plot to adjust or lay out.
// Elements are named as in the summary: "mu", "z[1]", "m[1,2]".
//
// Each chain has its own colour, up to eight. With more, a trace shows the first eight and a density pools all.
// Black ticks along the bottom mark divergent transitions. Draws that are NaN or infinite are left out.
package mcmcplot
