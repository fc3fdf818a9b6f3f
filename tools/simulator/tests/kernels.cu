/* Kernels for test.cpp. Each takes 64 doubles. The first few are right, and the others wrong. */
#define KERNEL(name) extern "C" __global__ void name(double *x)

template <class T> __device__ __noinline__ T warp_sum(T value) {
  for (int half = 16; half > 0; half /= 2) value += __shfl_down_sync(~0U, value, half);
  return __shfl_sync(~0U, value, 0);
}

KERNEL(shuffles) {
  const int t = threadIdx.x;
  x[t] = warp_sum((float)t) == (t < 32 ? 496 : 1520);
  x[t] *= __shfl_up_sync(~0U, t, 3, 8) == (t % 8 < 3 ? t : t - 3);
  x[t] *= __shfl_xor_sync(~0U, t, 5) == (t ^ 5);
  x[t] *= __ballot_sync(~0U, t % 2) == 0xaaaaaaaa;
  x[t] *= t % 32 < 16 ? __all_sync(0xffff, 1) : !__any_sync(0xffff0000, 0);
}

extern "C" __global__ void __launch_bounds__(2 * (30 + 2), 1) counts(double *__restrict__ x) {
  __shared__ unsigned count;
  __shared__ double fresh;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  __syncthreads();
  x[threadIdx.x] = count == 64 && isnan(fresh) && isnan(__ldg(x + threadIdx.x));
  __syncthreads();
  fresh = 0;
}

__device__ bool near(double x, double y) { return fabs(x - y) <= 1e-14 * fabs(y); }

KERNEL(maths) {
  double sine, cosine;
  sincospi(1e6 + 4.0 / 3, &sine, &cosine);
  x[threadIdx.x] = near(erfcx(1.0), 0.427583576155807) && near(erfcx(-1.0), 5.00898008076228) &&
                   near(erfcx(25.0), erfcx(nextafter(25.0, 0.0))) &&
                   near(erfcx(1e200), 5.64189583547756e-201) && sinpi(3.0) == 0 &&
                   fabs(sine + sqrt(0.75)) + fabs(cosine + 0.5) < 1e-9 && rsqrt(4.0) == 0.5 &&
                   near(normcdfinv(0.975), 1.959963984540054) && sizeof(exp(1.0F)) == 4 &&
                   sizeof(pow(1.0F, 2.0)) == 8;
}

KERNEL(reads_far) { x[0] = x[64]; }
KERNEL(writes_near) { x[-1] = 0; }

KERNEL(overruns_shared) {
  __shared__ double values[32];
  values[threadIdx.x] = 1;
  x[0] = values[0];
}

KERNEL(leaves_early) {
  if (threadIdx.x > 40) return;
  __syncthreads();
}

KERNEL(splits) {
  if (threadIdx.x < 32) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}

KERNEL(misses_a_shuffle) {
  if (threadIdx.x % 2) x[0] = __shfl_sync(~0U, 1, 1);
  __syncthreads();
}

KERNEL(races) {
  __shared__ double value;
  if (threadIdx.x == 0) value = 1;
  x[threadIdx.x] = value;
}
