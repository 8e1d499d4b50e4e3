namespace py shop_thrift

exception Unknown {
  1: string name
}

service Prices {
  i32 quote(1: string name) throws (1: Unknown unknown)
}

service Till {
  i32 total(1: list<string> names)
}
