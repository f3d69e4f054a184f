// What workflow/_exploring.py hands to the page. Arrays of numbers that are marked "packed" are base64.

interface Marker {
  name: string;
  low: number; // the transformed values of the levels 0 and 255
  high: number;
  dim: number; // the ends of the heat map's colours
  bright: number;
  ticks: number[];
  labels: string[]; // in the instrument's units
}

interface Cluster {
  id: string;
  name: string;
  description: string;
  suggestion: string;
  color: string;
  medians: (number | null)[];
}

interface Gate {
  x: number;
  y: number;
  corners: [number, number][];
}

// What the run counted and tested: a cluster, or the clusters that were given one name
interface Population {
  name: string;
  clusters: number[];
  gates: Gate[];
  purity: string;
  abundance: string[];
  changes: Record<number, string>; // by marker
}

interface Grouping {
  title: string;
  names: string[];
  colors: string[];
  codes: number[];
}

interface Study {
  id: string;
  markers: Marker[];
  nTypeMarkers: number; // which come first
  clusters: Cluster[];
  populations: Population[];
  // Leaf i breaks away from parents[i], and `sides` describes what stays and what goes.
  tree: { parents: number[]; clusters: number[]; sides: [string, string][]; nClusters: number };
  // Packed. The levels are markers by cells, and cells that fit no cluster have the leaf after the last.
  cells: { levels: string; leaves: string; weights: string };
  map: { x: number[]; y: number[]; colorings: Grouping[] }; // of the first cells
  samples: string[];
  conditions: Grouping | null; // of the samples
  counts: string; // packed, leaves by samples
  state: { markers: number[]; medians: string }; // packed, populations by markers by samples, 255 where missing
}

// Some leaves of the tree
interface Branch {
  leaves: number[];
  clusters: number[];
  isPart: boolean; // of a cluster
  label: string;
  description: string;
}

declare const Plotly: {
  react(plot: HTMLElement, traces: object[], layout: object, config: object): Promise<unknown>;
  toImage(plot: HTMLElement, options: object): Promise<string>;
};
