declare module "*.css";

interface JSON {
  /** Not every browser has it. */
  rawJSON?: (text: string) => unknown;
}
