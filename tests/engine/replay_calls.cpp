// Makes the calls that test_folded.py has recorded, with each array in an allocation of exactly its size.
#include <cstdio>
#include <cstdlib>

#include "folded.cpp"

int main() {
  long calls = 0, header[2];  // whether it is the backward pass, and the number of arrays
  for (Sizes sizes; fread(header, sizeof header, 1, stdin) && fread(&sizes, sizeof sizes, 1, stdin); calls++) {
    std::vector<void*> arrays;
    for (long bytes; long(arrays.size()) < header[1] && fread(&bytes, sizeof bytes, 1, stdin);) {
      arrays.push_back(malloc(bytes));
      if (long(fread(arrays.back(), 1, bytes, stdin)) != bytes) return 1;
    }
    if (header[0]) folded_backward(&sizes, reinterpret_cast<Backward*>(arrays.data()));
    else folded_forward(&sizes, reinterpret_cast<Forward*>(arrays.data()));
    for (void* array : arrays) free(array);
  }
  printf("%ld", calls);
}
